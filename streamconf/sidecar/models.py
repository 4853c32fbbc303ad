"""The models in service: the live one with its drift monitor, a shadow, and following their files."""

import asyncio
import logging
from collections import Counter
from pathlib import Path

from streamconf.drift import Alarm, DriftMonitor
from streamconf.engine import Watcher
from streamconf.errors import ModelError
from streamconf.files import PathLike
from streamconf.model import Model
from streamconf.shadow import Shadow
from streamconf.sidecar.dispatcher import Dispatcher

COUNTS = {
    "reloads": "Times that another model was read from a file and put into service",
    "reload_failures": "Model files that were refused, and left the old model serving",
}

_log = logging.getLogger("streamconf")


class ModelFile:
    """A file, and the latest good `model` that it held. `trouble` says why the file now holds none."""

    def __init__(self, path: PathLike, *, words: bool = False) -> None:
        self.path, self._words = Path(path), words
        self.trouble: str | None = None
        self._read = self._seen = self._version()
        self.model = self._load()

    def refresh(self, force: bool) -> bool:
        """Read the file if forced to, or if it has changed and then stayed so since the last look. It blocks."""
        before, self._seen = self._seen, self._version()
        if not force and (self._seen == self._read or self._seen != before):  # a copy may be under way
            return False
        self._read = self._seen
        try:
            self.model, self.trouble = self._load(), None
        except Exception as error:  # whatever a file does to the loader, calls go on
            self.trouble = str(error) if isinstance(error, ModelError) else f"{self.path}: {type(error).__name__}"
        return True

    def _load(self) -> Model:
        model = Model.load(self.path)
        model.check_live()
        model.warm_up(words=self._words)
        return model

    def _version(self) -> tuple[int, ...] | None:
        try:
            stat = self.path.stat()
        except OSError:
            return None
        return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


class Models:
    """Keeps an engine's model, and what watches it. Files are read off the loop; a swap falls between two events."""

    def __init__(self, dispatcher: Dispatcher, live: ModelFile | None, shadow: ModelFile | None) -> None:
        self.alarms = Counter[str]()  # by kind, over all models
        self.shadow: Shadow | None = None
        self._dispatcher, self._engine = dispatcher, dispatcher.engine
        self._live, self._candidate = live, shadow
        self._files = list(filter(None, (live, shadow)))
        self._watchers: list[Watcher] = []
        self._one_reload = asyncio.Lock()
        self.drift = DriftMonitor(self._engine.model, self._alarm)
        self._watch()

    def troubles(self) -> list[str]:
        return [f"a model file was refused: {file.trouble}" for file in self._files if file.trouble]

    async def refresh(self, *, force: bool) -> None:
        """Put the files' models into service, if they are sound and new."""
        async with self._one_reload:
            for file in self._files:
                old = file.model
                if await asyncio.to_thread(file.refresh, force):
                    self._adopt(file, old)

    def _adopt(self, file: ModelFile, old: Model) -> None:
        new, counts = file.model, self._dispatcher.counts
        if file.trouble is not None:
            counts["reload_failures"] += 1
            _log.error("Model %s stays in service: %s", old.id, file.trouble)
        elif new.id == old.id:
            _log.info("%s still holds model %s", file.path, old.id)
        else:
            counts["reloads"] += 1
            if file is self._live:
                self._engine.model = new
                self.drift = DriftMonitor(new, self._alarm)
            self._watch()
            _log.info("Model %s from %s takes the place of %s", new.id, file.path, old.id)

    def _watch(self) -> None:
        """The shadow begins afresh whichever model is new: its counts compare the two."""
        self.shadow = Shadow(self._candidate.model) if self._candidate else None
        self._dispatcher.also_prepare[:] = [self.shadow.model] if self.shadow else []
        others = [watcher for watcher in self._engine.watchers if watcher not in self._watchers]
        self._watchers = [watcher.watch for watcher in (self.drift, self.shadow) if watcher is not None]
        self._engine.watchers[:] = others + self._watchers

    def _alarm(self, alarm: Alarm, raised: bool) -> None:
        self.alarms[alarm.kind] += raised
        if raised:
            _log.warning("Drift: %s", alarm.message, extra={"fields": {"drift": alarm.kind}})
        else:
            _log.info("Drift has cleared: %s", alarm.message, extra={"fields": {"drift": alarm.kind}})
