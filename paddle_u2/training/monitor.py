"""Shows a run: as JSON lines, as TensorBoard events, and as a picture of the curves."""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.summary import scalar

from paddle_u2.files import atomic, read_text, write_text

LOG_FILE, PICTURE_FILE, EVENTS_FOLDER = "log.jsonl", "curves.png", "tensorboard"
SECONDS_BETWEEN_PICTURES = 120
# Each panel's title, and the ends of the names that it shows.
PANELS = {
    "loss": ("loss", "ctc", "attention", "translation"),
    "accuracy and error rate": ("accuracy", "error_rate"),
    "learning rate": ("lr",),
    "seconds of audio a second": ("throughput",),
}


class Monitor:
    def __init__(self, folder: Path, step: int) -> None:
        """Forgets what a killed run recorded after `step`, where this one goes on."""
        self.folder = folder
        path = folder / LOG_FILE
        self.records: list[dict[str, Any]] = []
        for line in read_text(path).splitlines() if path.exists() else []:
            with suppress(ValueError, KeyError, TypeError):  # half a line, after a crash
                if (record := json.loads(line))["step"] <= step:
                    self.records.append(record)
        write_text(path, "".join(json.dumps(each) + "\n" for each in self.records))
        (folder / EVENTS_FOLDER).mkdir(exist_ok=True)
        # SummaryWriter has a thread, whose death on a full disk would hang the run.
        self.events = EventsWriter(str(folder / EVENTS_FOLDER / "events"))
        self._add_event(step + 1, session_log=SessionLog(status=SessionLog.START))
        self.drawn = time.monotonic()

    def record(self, values: dict[str, Any]) -> None:
        if "epoch" in values and self.records and self.records[-1].get("epoch") == values["epoch"]:
            return  # a killed run had logged it, with the training losses that this one lacks
        self.records.append(values)
        with (self.folder / LOG_FILE).open("a", encoding="utf-8") as file:
            print(json.dumps(values), file=file)
        for name, value in values.items():
            if name != "step":
                self._add_event(values["step"], summary=scalar(name, value))
        self.events.flush()
        if time.monotonic() - self.drawn > SECONDS_BETWEEN_PICTURES:
            self._draw()

    def close(self) -> None:
        self.events.close()
        self._draw()

    def _add_event(self, step: int, **content: Any) -> None:
        self.events.write_event(Event(wall_time=time.time(), step=step, **content))

    def _draw(self) -> None:
        figure = Figure(figsize=(11, 7), layout="constrained")
        names = dict.fromkeys(name for each in self.records for name in each)
        for axes, (title, ends) in zip(figure.subplots(2, 2).flat, PANELS.items(), strict=True):
            for name in (name for name in names if name.endswith(ends)):
                points = [(each["step"], each[name]) for each in self.records if name in each]
                axes.plot(*zip(*points, strict=True), ".-" if "val_" in name else "-", label=name)
            axes.set(title=title, xlabel="step", yscale="log" if title == "loss" else "linear")
            axes.grid(alpha=0.3)
            if len(axes.lines) > 1:
                axes.legend(fontsize="small")
        with atomic(self.folder / PICTURE_FILE) as draft:
            figure.savefig(draft, dpi=80)
        self.drawn = time.monotonic()
