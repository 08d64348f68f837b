"""What Python needs to find an entry in a site's tables, and to put stored entries back."""

from feature_extractor.compiled.intrinsics import clear, mix
from feature_extractor.compiled.jit import Entry
from feature_extractor.compiled.table import find, restore
from feature_extractor.relations import roles
from feature_extractor.relations.hosts import find_host, name_role
from feature_extractor.relations.site import Site, join_group
from feature_extractor.relations.tables import address_key, binding_key, relation_key


@Entry
def slot_of_host(site: Site) -> int:
    """Of the client in `site.terms`."""
    return find_host(site, site.terms.client)


@Entry
def slot_of_relation(site: Site) -> int:
    """Of `site.terms`."""
    return find(site.relations, relation_key(site.secret, site.terms))


@Entry
def rename_roles(site: Site) -> int:
    """After the operator's networks have changed."""
    for index in range(1, site.hosts.high_water + 1):
        host = site.hosts.slots[index]
        was_named, role = host.is_named, host.role + 0
        name_role(site, host)
        if was_named != host.is_named or role != host.role:
            roles.reconsider(host, False)
    return 0


@Entry
def list_stored(site: Site) -> int:
    """Make findable the entries that were written into empty tables, in slots 1 to `high_water`.

    Keys are not stored, so that a file does not depend on how they are made.
    """
    for index in range(1, site.hosts.high_water + 1):
        host = site.hosts.slots[index]
        restore(site.hosts, index, address_key(site.secret, host.address))
    for index in range(1, site.devices.high_water + 1):
        restore(site.devices, index, mix(site.secret, site.devices.slots[index].device, 0))
    for index in range(1, site.bindings.high_water + 1):
        binding = site.bindings.slots[index]
        restore(site.bindings, index, binding_key(site.secret, binding.address, binding.network))
    for index in range(1, site.relations.high_water + 1):
        relation = site.relations.slots[index]
        restore(site.relations, index, relation_key(site.secret, relation.terms))
        clear(relation.load)
        if not relation.terms.client_group and not relation.terms.server_group:
            join_group(site, relation.terms, relation.client_role + 0, 0, relation.last_age + 0)
            join_group(site, relation.terms, 0, relation.server_role + 0, relation.last_age + 0)
    return 0
