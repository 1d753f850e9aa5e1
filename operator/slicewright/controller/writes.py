"""Carries out a decided write, and puts its result in the store before the watch brings it."""

from dataclasses import replace
from typing import Any

from slicewright.cache.cluster import ClusterCache
from slicewright.cache.store import Store
from slicewright.core.model.write import Write
from slicewright.kube.connection import Kube
from slicewright.kube.wire import ApiError
from slicewright.util.objects import Json


async def apply(write: Write, kube: Kube, cache: ClusterCache) -> None:
    """It is no error to create an object that exists, or to delete one that does not."""
    store = cache.store_for(write.resource.kind)
    key = f"{write.namespace}/{write.name}".lstrip("/")
    # The uid keeps us off an object that someone has made under the same name since we looked.
    uid = getattr(store.views.get(key), "uid", "") if store else write.uid
    same = {"uid": uid} if uid else {}
    result: Json | None
    if write.body:
        try:
            result = await kube.create(write.resource, write.body)
        except ApiError as error:
            if error.status != 409:
                raise
            result = await kube.get(write.resource, write.namespace, write.name) if store else None
            if store and not result:
                raise
    elif write.patch:
        patch = write.patch | {"metadata": write.patch.get("metadata", {}) | same}
        try:
            result = await kube.patch(write.resource, write.namespace, write.name, patch, strategic=write.strategic)
        except ApiError as error:
            if not write.or_delete or error.status not in (400, 403, 404, 422):
                raise
            return await apply(replace(write, patch=None), kube, cache)
    else:
        version = store.versions.get(key, 0) if store else 0
        policy = {"propagationPolicy": "Foreground"} if write.cascade else {}
        result = await kube.delete(write.resource, write.namespace, write.name, preconditions=same, **policy)
        if store and not result:
            store.drop(key, version)
    if store and result:
        store.put(result)


async def refresh(store: Store[Any], key: str, kube: Kube) -> None:
    """Reads one object from the API server, since its watch may be behind."""
    seen, (namespace, _, name) = store.versions.get(key, 0), key.partition("/")
    if current := await kube.get(store.kind.resource, namespace, name):
        store.put(current)
    else:
        store.drop(key, seen)


async def put_status(store: Store[Any], key: str, status: Json, kube: Kube) -> int | None:
    """Returns the new version. If the object has changed or gone, reads it again and returns None."""
    namespace, _, name = key.partition("/")
    try:
        return await kube.put_status(store.kind.resource, namespace, name, store.versions[key], status)
    except ApiError as error:
        if error.status not in (404, 409):
            raise
        await refresh(store, key, kube)
        return None
