"""Reports each object that cannot be read, once, in the log and in an Event on that object."""

import logging

from slicewright.cache.cluster import ClusterCache
from slicewright.controller.events import Event, Events
from slicewright.views.watched import Unreadable

log = logging.getLogger(__name__)


def report_unreadable(cache: ClusterCache, events: Events) -> None:
    def report(old: Unreadable | None, new: Unreadable | None) -> None:
        if new and not (old and (old.uid, old.problem) == (new.uid, new.problem)):
            namespace, _, name = new.key.rpartition("/")
            log.warning("%s", new.message)
            events.post(Event(new.resource, namespace, name, new.uid, "Unreadable", new.message, warning=True))

    for store in cache.stores.values():
        store.unreadable_listeners.append(report)
        for found in store.unreadable.values():
            report(None, found)
