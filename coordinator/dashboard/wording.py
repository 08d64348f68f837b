"""The dashboard's plain words for classes, protocols and states."""

from models.live import DESCRIPTIONS

EVIDENCE = DESCRIPTIONS

CLASSES = {
    "dos": "Denial of service",
    "probe": "Probe",
    "r2l": "Remote break-in",
    "u2r": "Privilege escalation",
    "anomaly": "Anomaly",
    "metering": "Metering",
    "normal": "Normal",
}

ADVICE = {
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

PROTOCOLS = {0: "ARP", 1: "ICMP", 6: "TCP", 17: "UDP", 58: "ICMPv6", 132: "SCTP"}

VERDICTS = {"confirmed": "Confirmed", "reclassified": "Reclassified", "false_positive": "False positive"}

TRAINING = {
    "resting": "Resting",
    "waiting": "Waiting until idle",
    "training": "Training",
    "paused": "Paused",
    "unavailable": "Cannot train",
}
