from byheart.cache.recent import RecentlyBuilt


def test_a_thing_is_built_once_for_each_tenant_until_it_is_the_oldest_or_forgotten():
    recent = RecentlyBuilt(2)

    def get(tenant, name, new):
        return recent.get(tenant, name, lambda: new)

    assert [get("ann", "a", 1), get("bob", "a", 2), get("ann", "a", 3)] == [1, 2, 1]
    assert [get("ann", "b", 4), get("ann", "a", 5), get("bob", "a", 6)] == [4, 1, 6]
    recent.forget("ann")
    assert [get("bob", "a", 7), get("ann", "a", 8)] == [6, 8]
    recent.forget(None)
    assert get("bob", "a", 9) == 9
