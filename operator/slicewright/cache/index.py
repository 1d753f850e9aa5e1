"""Finds a store's keys by something other than their name."""


class Index:
    """Holds keys by group. Most groups have one member, so a group is a tuple until it grows, to save memory."""

    def __init__(self) -> None:
        self._groups: dict[str, tuple[str, ...] | set[str]] = {}

    def __getitem__(self, group: str) -> tuple[str, ...]:
        return tuple(self._groups.get(group, ()))

    def size(self, group: str) -> int:
        return len(self._groups.get(group, ()))

    def move(self, key: str, old: str, new: str) -> None:
        if old == new:
            return
        if old and (members := self._groups.get(old)):
            if isinstance(members, set) and len(members) > 1:
                members.discard(key)
            elif key in members:
                del self._groups[old]
        if new:
            members = self._groups.get(new)
            if isinstance(members, set):
                members.add(key)
            else:
                self._groups[new] = {*members, key} if members else (key,)
