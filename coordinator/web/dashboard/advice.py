"""What an incident means, and what to do about it: by its kind where that says more than its class."""

from federation.protocol.incident import Category, Incident

_OF_CLASS: dict[Category, str] = {
    "dos": (
        "A flood can keep meters and the head-end from getting through. Check that the target still "
        "answers, and filter the traffic upstream. Source addresses in a flood are often forged."
    ),
    "probe": (
        "Someone is finding out which hosts and services exist, which often comes before an attack. If the "
        "source is a scanner of your own, mute it. If not, find out how it reaches this network."
    ),
    "r2l": (
        "This looks like an attempt to get in without valid credentials. Check the target's own log for a "
        "login that succeeded, and change the passwords that were tried."
    ),
    "u2r": (
        "This looks like a user gaining control of the target. Isolate it, and examine it before you trust "
        "it."
    ),
    "anomaly": (
        "This does not fit what is usual at this site, though it matches no known attack. Ask whether "
        "something was installed or changed there."
    ),
    "metering": (
        "This misuses the metering protocol. Check with the head-end's operators whether they ordered it, "
        "and whether the meters have acted on it."
    ),
}

_IN_THE_MIDDLE = "It can put itself between meters and the head-end. Find it by its hardware address."

# Each also holds for the kinds that start with its name. The first that fits is taken.
_OF_KIND = {
    "mass-disconnect": (
        "Customers may be without power. Ask the head-end's operators now whether they ordered this. If they "
        "did not, cut the client off, then reconnect the meters."
    ),
    "fleet-disconnect": (
        "The coordinator summed these disconnects over the fleet, where each gateway may see only a few. "
        "Ask the head-end's operators now whether they ordered them."
    ),
    "fleet-change": (
        "Most sites began to use the same server within a day. Ask whether that was planned. The gateways' "
        "own incidents were closed into this one."
    ),
    "mass-": (
        "One client is changing many meters at once. If it is a roll-out, declare it as planned work. If "
        "not, the head-end itself may be in the wrong hands."
    ),
    "unauthorised-": (
        "A client that is not a known head-end sent this command. Find out whose it is, and check whether "
        "the meters obeyed. If it is yours, add it to the gateway's head-ends."
    ),
    "suspected-": (
        "The gateway cannot tell what these messages order: they are ciphered, or for objects that it does "
        "not know. Ask the head-end's operators what they sent."
    ),
    "meter-password-guessing": (
        "The meters rejected this client again and again. It is guessing, or holds an old password. Check "
        "whether it got in afterwards."
    ),
    "object-enumeration": "This client asks for many objects that it may not read, as a mapping tool does.",
    "unknown-client": (
        "This client has not talked to meters here before. It may be a field tool or a new head-end: find "
        "out whose it is."
    ),
    "downgrade": (
        "A meter accepted weaker protection than it had before. Someone may have changed its security "
        "policy, or be standing between it and the head-end."
    ),
    "replay": (
        "An invocation counter repeated or fell. A recorded message is being sent again, two senders share "
        "one key, or a device has lost its counter."
    ),
    "title-moved": "One meter's title answers from several addresses. Something may be posing as that meter.",
    "malformed-frames": "These frames break the protocol. It is a faulty device, or a search for flaws.",
    "silent-meters": (
        "These meters used to answer regularly, and have stopped. Look for a power cut or a failed link "
        "first: jamming and tampering look the same."
    ),
    "arp-sweep": (
        "This host asks for many addresses that nobody has. It is mapping the network, or has a wrong "
        "netmask. It is on the same link as the gateway."
    ),
    "dhcp-exhaustion": (
        "Made-up stations are taking the DHCP server's addresses, so real devices may get none. Check the "
        "pool, and find the switch port that the requests come from."
    ),
    "switching-wave": (
        "One host switched many points. Ask the control room now whether it ordered this. If not, cut that "
        "host off, and check the breakers."
    ),
    "restart-wave": (
        "Many outstations were told to restart or stop, and cannot be controlled meanwhile. Ask the control "
        "room whether it ordered this. If not, cut that host off."
    ),
    "station-firmware-wave": "Files were sent to many outstations. Check that this is a planned roll-out.",
    "function-sweep": "This host tries many function codes, as a mapping tool does. Find out who runs it.",
    "register-sweep": (
        "This host asks for many addresses that do not exist. It is mapping the device, or is a master with "
        "the wrong configuration."
    ),
    "read-sweep": "This host read hundreds of addresses once each. Someone may be copying the device's data.",
    "mesh-second-root": (
        "A node poses as the mesh's root, and draws its traffic to itself. Locate it, and revoke its keys."
    ),
    "mesh-version-storm": (
        "Repeated changes of version make the mesh rebuild itself again and again. Locate the node that "
        "sends them, and revoke its keys."
    ),
    "first-change": (
        "This host had never ordered such a change. Ask the control room whether it was meant. If not, cut "
        "the host off, and check the state of the devices that it reached."
    ),
    "device-": (
        "Meters and outstations answer requests: they do not start connections to their neighbours. Isolate "
        "this device, and change any password that it holds."
    ),
    "outside-calls": (
        "Regular calls to the outside are how malware takes its orders. Find out whose the address is. If "
        "it is not a supplier's, block it and examine the host."
    ),
    "outside-access": "A host at this site has served an outside address. Check the firewall's rules.",
    "watch-list": "The other end is on your watch-list. Block it, and examine the host that talked to it.",
    "unusual-": (
        "This is many times what is usual for this host. Unless an update or a bulk reading explains it, "
        "look for data being copied out."
    ),
    "binding-changed": (
        "Another device now answers for the target's address. Unless the device was replaced, this is "
        "spoofing, and its traffic can be read or changed."
    ),
    "rogue-dhcp": f"A device that was not here before hands out addresses. {_IN_THE_MIDDLE}",
    "rogue-router": f"A device that was not here before offers itself as a router. {_IN_THE_MIDDLE}",
}


_GUESSED = "One of the guesses was accepted. Change that password now, and examine the target."


def advice_on(incident: Incident) -> str:
    if incident.evidence.get("login_accepted"):
        return _GUESSED
    fitting = (text for kind, text in _OF_KIND.items() if incident.kind.startswith(kind))
    return next(fitting, _OF_CLASS[incident.category])
