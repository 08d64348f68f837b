"""Judges what hosts announce on their link, and traffic with an address on the watch-list."""

from edge_agent.detection.baseline.concerns import Concern, Judgement, Kind
from edge_agent.detection.baseline.news import News, Terms
from edge_agent.detection.baseline.site_tables import SiteTables, is_address
from edge_agent.detection.site_age import DAY
from feature_extractor.records.addresses import Words
from feature_extractor.relations.tables import Claim, Role, Standing

_CONTESTED_SECONDS = 900  # an owner that claimed its address this recently has not been replaced since
_FIXED_ADDRESSES = (Role.HEAD_END, Role.MASTER, Role.OUTSTATION)


def names_only_a_victim(terms: Terms) -> bool:
    """Where the impersonator is known, the news of a binding has it as client and the victim as server."""
    return terms.claim == Claim.BINDING and not any(terms.server)


def judge_claim(tables: SiteTables, news: News, is_learning: bool) -> Judgement:
    if news.terms.claim == Claim.BINDING:
        return _judge_binding(tables, news, is_learning)
    if news.terms.claim == Claim.WATCH_LIST:
        is_contact = news.amounts["answered"] or tables.host(news.terms.client) is not None
        return Judgement(
            Concern(Kind.WATCH_LIST, "high" if is_contact else "medium", "one end is on the watch-list")
        )
    kind = Kind.ROGUE_ROUTER if news.terms.claim == Claim.ROUTER else Kind.ROGUE_DHCP
    return Judgement(None if is_learning else Concern(kind, "high", "it had not done so before"))


def _judge_binding(tables: SiteTables, news: News, is_learning: bool) -> Judgement:
    idle = news.age - news.previous_age
    if idle > DAY:  # free to be handed out again
        return Judgement()
    bindings = tables.rows("bindings")
    claimed = bindings["address"].compress(bindings["hardware"] == news.terms.hardware)
    has_own_address = not is_address(claimed, news.terms.client).all()
    is_contested = idle <= _CONTESTED_SECONDS
    why = f"{news.previous_hardware.to_bytes(6).hex(':')} had it"
    impersonator = _usual_address(tables, news)
    host = tables.host(news.terms.client)
    is_fixed = host is not None and host["role"] in _FIXED_ADDRESSES
    # One station taking over another's live or fixed address needs no learning period to be suspect.
    is_takeover = has_own_address and (is_contested or is_fixed)
    if is_takeover or (not is_learning and (is_contested or has_own_address)):
        return Judgement(Concern(Kind.BINDING_CHANGED, "high", why), impersonator=impersonator)
    if is_learning:
        return Judgement()
    # Meters are swapped and laptops come and go. If the old owner comes back, the next claim is contested.
    is_often_replaced = host is None or host["role"] in (Role.METER, Role.WORKSTATION)
    concern = Concern(Kind.BINDING_CHANGED, None if is_often_replaced else "medium", why)
    return Judgement(concern, impersonator=impersonator)


def _usual_address(tables: SiteTables, news: News) -> Words | None:
    """The oldest that the claiming station has, of those that it did not take from another."""
    hardware, claimed = news.terms.hardware, news.terms.client
    bindings, hosts, relations = map(tables.rows, ("bindings", "hosts", "relations"))
    announced = bindings.compress(bindings["hardware"] == hardware)
    heard = hosts.compress((hosts["hardware"] == hardware) & ~hosts["has_announced"])
    takeovers = relations.compress(
        (relations["terms"]["hardware"] == hardware) & (relations["terms"]["claim"] == Claim.BINDING)
    )
    # An address that it was given long ago, with no protest from the last owner, has become its own.
    is_recent = (news.age - takeovers["first_age"] <= _CONTESTED_SECONDS) & (
        takeovers["standing"] != Standing.LEARNED
    )
    is_stolen = is_recent | (takeovers["standing"] == Standing.DOUBTED)
    not_its_own = {claimed, *takeovers["terms"]["client"][is_stolen].tolist()}
    candidates = announced[["first_age", "address"]].tolist()
    if len(heard) == 1:  # several hosts with one hardware address are behind a router
        candidates += heard[["first_age", "address"]].tolist()
    own = [address for _, address in sorted(candidates) if address not in not_its_own]
    in_same_family = (address for address in own if _is_ipv6(address) == _is_ipv6(claimed))
    return next(in_same_family, own[0]) if own else None


def _is_ipv6(address: Words) -> bool:
    return address[0] != 0
