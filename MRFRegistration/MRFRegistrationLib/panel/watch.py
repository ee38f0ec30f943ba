"""Observes whichever nodes are selected at the moment."""

from collections.abc import Callable, Iterable

import slicer

from MRFRegistrationLib.nodes.space import Node


class Watch:
    """Calls `changed` on any of `events`, unless a scene is being loaded or closed."""

    def __init__(self, events: Iterable[int], changed: Callable[[], None]) -> None:
        self._events, self._changed = tuple(events), changed
        self._tags: dict[Node, list[int]] = {}

    def follow(self, *nodes: Node) -> bool:
        """Observes these nodes and no others. Returns whether any is new."""
        new = {node for node in nodes if node is not None and node not in self._tags}
        for node in [node for node in self._tags if node not in nodes]:
            for tag in self._tags.pop(node):
                node.RemoveObserver(tag)
        for node in new:
            self._tags[node] = [node.AddObserver(event, self._notify) for event in self._events]
        return bool(new)

    def _notify(self, caller: Node, event: str) -> None:
        if not slicer.mrmlScene.IsBatchProcessing():
            self._changed()
