"""One open page: its view, and what it is told. It has no socket of its own."""

import itertools
import time
from collections.abc import Iterator

import msgspec

from plotcast.errors import RecordingError
from plotcast.plots.series import is_system
from plotcast.plots.style import PLAIN, restyled
from plotcast.support import notices
from plotcast.support.files import file_stem
from plotcast.viewer.drawing.theme import DARK, LIGHT, Theme, css
from plotcast.viewer.export import documents
from plotcast.viewer.export.report import write_report
from plotcast.viewer.fronts.web import protocol
from plotcast.viewer.fronts.web.output_pane import OutputPane
from plotcast.viewer.fronts.web.profile_pane import ProfilePane
from plotcast.viewer.fronts.web.send_window import Send, SendWindow
from plotcast.viewer.fronts.web.tiles import Tiles
from plotcast.viewer.fronts.web.workspace import Workspace
from plotcast.viewer.state import frames, shortcuts
from plotcast.viewer.state.controls import Controls
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.view import DEFAULT_VIEW, PanelKey, View
from plotcast.viewer.subscriber import FrontSubscriber

_BEAT_SECONDS = 2.0
_MOST_ENTRIES = 24
MOST_LISTED = 1200  # panels; a browser takes seconds to lay out tens of thousands
_MOST_ON_EACH_PAGE = 200


class Tab:
    def __init__(
        self,
        name: str,
        subscriber: FrontSubscriber,
        send: Send,
        has_origin: bool,
    ) -> None:
        self.wants_quit = False
        self.send_window = SendWindow(send)
        self._panels = Panels(subscriber.catalog, is_interactive=True)
        self._controls = Controls(self._panels)
        self.tiles = Tiles(self._panels, self.send_window)
        self._workspace = Workspace(self._controls, self.send_window, subscriber, has_origin)
        self._output = OutputPane(self._panels, self.send_window)
        self._profile = ProfilePane(self._panels, self.send_window)
        self._is_open = self._prefers_dark = False
        self._hover = protocol.Hover()
        self._read: object = None
        self._keys: object = None
        self._page = 0
        self._counters: tuple[object, list[str]] = (None, [])
        self._detail: object = None
        self._notice = ""
        self._actions = 0
        self.send_window.state(
            "hello", tab=name, waiting=subscriber.waiting_text, help=shortcuts.HELP
        )

    @property
    def theme(self) -> Theme:
        chosen = self._panels.view.theme
        return DARK if chosen == "dark" or (chosen is None and self._prefers_dark) else LIGHT

    @property
    def is_busy(self) -> bool:
        """Whether `tell` has more to do right away."""
        return self._output.is_busy and self.send_window.has_room

    def receive(self, text: str | bytes) -> None:
        message = None
        try:
            message = protocol.DECODER.decode(text)
            panel = getattr(message, "panel", None)
            if panel is None or panel in self._panels:  # else it has just been rearranged
                self._act(message)
        except (ValueError, ArithmeticError, RecursionError, msgspec.DecodeError) as error:
            self._notice = "\n".join(map(notices.printable, str(error)[:1500].split("\n")))
            self.send_window.forget("notice")
        self._actions += not isinstance(message, protocol.PASSING)

    def tell(self) -> None:
        """Sends all that has changed, except for the panels, which `tiles` sends."""
        if not (self._is_open and self.send_window.has_room):
            return
        panels, send_window = self._panels, self.send_window
        panels.refresh()
        send_window.state("beat", number=int(time.monotonic() / _BEAT_SECONDS))
        if self._notice:
            send_window.state("notice", text=self._notice)
            self._notice = ""
        address = _address_of(panels.view)
        send_window.state("view", address=address, view=panels.view, actions=self._actions)
        if panels.keys is not self._keys or panels.view.page != self._page:
            self._keys, self._page = panels.keys, panels.view.page
            self._tell_layout()
        self._workspace.tell(self.theme)
        self._output.tell(self.theme, self._actions)
        self._profile.tell()
        self._tell_detail()
        self._tell_reading()

    def tell_end(self) -> None:
        """Tells the page which of its pictures are final, and what was printed last."""
        if self._is_open:
            self._output.tell(self.theme, self._actions, is_last=True)
            self._profile.tell(is_last=True)
        self.send_window.state("end", final=self.tiles.current_stamps(self.theme))
        self.send_window.flush()

    def download(self, key: PanelKey | None, suffix: str) -> tuple[str, Iterator[bytes]]:
        """Returns the name and the content of a file. Raises LookupError if there is none.

        Without a key, the file has all panels that pass the filter.
        """
        theme = "dark" if self.theme is DARK and suffix in ("png", "svg") else "light"
        panels, size = self._panels.still(theme=theme), key and self.tiles.size_of(key)
        if key is None and suffix == "pdf" and panels.keys:
            return "plots.pdf", documents.write_pdf(panels, panels.keys)
        if key is None and suffix == "html" and panels.keys:
            return "report.html", write_report(panels)
        if key is None or key not in panels or suffix not in _suffixes(key):
            raise LookupError(suffix)
        if suffix == "csv":
            parts = documents.write_csv(panels, key)
        elif suffix == "pdf":
            parts = documents.write_pdf(panels, [key], size)
        else:
            write = documents.write_png if suffix == "png" else documents.write_svg
            parts = write(panels, key, size)
        return f"{file_stem(key.title)}.{suffix}", parts

    def _act(self, message: protocol.Message) -> None:
        controls = self._controls
        match message:
            case protocol.Open():
                self._open(message)
            case protocol.Viewport():
                self.tiles.place(message)
            case protocol.Seen(count):
                self.send_window.confirm(count)
            case protocol.Hover():
                self._hover = message
            case protocol.Want(panel):
                self.tiles.want(panel)
            case protocol.KeyPress(key, panel, pointer):
                scene = self.tiles.scene(panel)
                aimed = scene.axes_at(*pointer or (0, 0)) if scene else None
                shortcuts.press(controls, key, panel, aimed, pointer)
            case protocol.Drag(panel, axes, start, end, pans):
                (controls.pan if pans else controls.zoom)(panel, axes, start, end)
            case protocol.Wheel(panel, at, down):
                if (scene := self.tiles.scene(panel)) and (under := scene.axes_at(*at)):
                    controls.wheel(panel, under, at, down)
            case protocol.Restyle(panel, options):
                checked = restyled(PLAIN, options)
                controls.restyle(panel, **{option: getattr(checked, option) for option in options})
            case protocol.Combine(panel, names):
                controls.add_names(panel, names)
            case protocol.Derive(text, True):
                self._derive(text)
            case protocol.Derive(text, False):
                controls.remove_expression(text)
            case protocol.Gather(glob, together):
                controls.gather(glob, together)
            case protocol.Page(number):
                controls.change(page=number)
            case protocol.Turn(panel, place):
                controls.turn_to(panel, place)
            case protocol.Overlay(panel, chosen):
                controls.choose_overlays(panel, chosen)
            case protocol.GoTo(panel, step):
                controls.turn_to_step(panel, int(step))
            case protocol.ChooseRows(panel, rows):
                controls.choose_rows(panel, rows)
            case protocol.ShowWorker(run, worker, on):
                controls.show_worker(run, worker, on)
            case protocol.Switch("linked", on):
                controls.link(on)
            case protocol.Switch(option, on):
                controls.change(**{option: on})
            case protocol.Pin(panel, on):
                controls.pin(panel, on)
            case protocol.Unzoom(panel):
                controls.reset_zoom(panel)
            case protocol.Filter(text):
                controls.change(filter=text)
            case protocol.Enlarge(panel):
                controls.change(enlarged=panel)
            case protocol.Shade(theme):
                controls.change(theme=theme)
            case protocol.AboutRuns(request):
                self._workspace.act(request)
            case protocol.ShowOutput(choice):
                controls.change(output=choice)
            case protocol.ShowProfile(choice):
                controls.change(profile=choice)
            case protocol.Quit():
                self.wants_quit = True

    def _derive(self, text: str) -> None:
        """Adds an expression. A mistake is shown under its field, where the user is typing."""
        mistake = ""
        try:
            self._controls.add_expression(text)
        except ValueError as error:
            mistake = str(error)
        self.send_window.forget("derived")
        self.send_window.state("derived", text=text, mistake=mistake)

    def _open(self, message: protocol.Open) -> None:
        self._is_open, self._prefers_dark = True, message.prefers_dark
        self.send_window.forget("view")
        try:
            self._panels.view = msgspec.json.decode(message.view or "{}", type=View)
        except msgspec.DecodeError as error:
            self._panels.view = DEFAULT_VIEW
            raise ValueError(
                f"The view in the address is damaged, so it was reset: {error}"
            ) from None
        finally:
            self._panels.refresh()

    def _tell_layout(self) -> None:
        """Lists one page of the panels, and the scalars that are offered for x."""
        arrangement, every = self._panels.arrangement, self._panels.keys
        # Images, workers and system metrics come last. Behind all scalars they would be lost.
        others = itertools.takewhile(self._is_no_metric, reversed(every[-_MOST_ON_EACH_PAGE:]))
        count = len(every) - len(list(others))
        page = min(self._page, max(0, count - 1) // MOST_LISTED)
        listed = every[page * MOST_LISTED : min(count, (page + 1) * MOST_LISTED)]
        sections = arrangement.sections(listed + every[count:])
        paging = {"page": page, "size": MOST_LISTED, "count": count}
        total = len(arrangement.members)
        self.send_window.state("layout", sections=sections, total=total, paging=paging)
        if len(names := arrangement.scalar_names) > MOST_LISTED:
            if self._counters[0] is not names:
                self._counters = (names, list(shortcuts.counters(names))[:MOST_LISTED])
            keys = (
                key for key in listed if key.entry.has_lines and not arrangement.is_expression(key)
            )
            names = [*self._counters[1], *(arrangement.members[key][0] for key in keys)]
            names = [name for name in names if not is_system(name)]
        self.send_window.state("scalars", names=names)

    def _is_no_metric(self, key: PanelKey) -> bool:
        return not key.entry.has_scalars or self._panels.is_system(key)

    def _tell_detail(self) -> None:
        """Sends what the form beside the enlarged panel shows."""
        panels, key = self._panels, self._panels.view.enlarged
        if key is None or key not in panels:
            self._detail = None
            self.send_window.state("detail", panel=None, actions=self._actions)
        elif self._detail != (version := (key, panels.version(key), self._actions)):
            self._detail = version
            steps, place = panels.steps(key), self._controls.place_of(key)
            self.send_window.state(
                "detail",
                panel=key,
                is_shared=key.entry.has_lines and len(panels.arrangement.members[key]) > 1,
                glob=panels.arrangement.natural_glob(key),
                options=key.entry.options,
                style=panels.style(key),
                actions=self._actions,
                frames=len(steps),
                place=place,
                step=str(steps[place]) if steps else "",
                captions=self._captions(key),
                suffixes=_suffixes(key),
                overlays=self._form(key),
            )

    def _form(self, key: PanelKey) -> dict[str, object] | None:
        try:
            return key.entry.form(self._panels.scene(key, self.theme)) if key.entry.form else None
        except RecordingError:  # the panel itself says that its frame cannot be read
            return None

    def _captions(self, key: PanelKey) -> list[tuple[str, str]]:
        """Returns each worker's label and which frame it shows, or one caption if all agree."""
        panels, view = self._panels, self._panels.view
        if key.entry.has_scalars:
            return []
        turned_to = (view.steps.get(key.name), view.repeats.get(key.name))
        found = [
            (
                panels.labels.workers[trace.run_id, trace.worker].label,
                frames.caption(trace.content, *turned_to),
            )
            for _, trace in panels.traces(key)
        ]
        return [("", found[0][1])] if len({text for _, text in found}) == 1 else found

    def _tell_reading(self) -> None:
        scene = self.tiles.scene(self._hover.panel)
        if self._read == (moment := (self._hover, scene)):
            return
        self._read = moment
        reading = scene and scene.read(*self._hover.at)
        if not reading:
            self.send_window.state("reading", panel=None)
            return
        entries = [
            (look and look.label, look and css(look.colour), text[:1000])
            for look, text in reading.entries[:_MOST_ENTRIES]
        ]
        marks = [(x, y, css(colour)) for x, y, colour in reading.marks[:_MOST_ENTRIES]]
        self.send_window.state(
            "reading",
            panel=self._hover.panel,
            title=reading.title[:1000],
            entries=entries,
            marks=marks,
            notes=[f"and {more:,} more"] if (more := len(reading.entries[_MOST_ENTRIES:])) else [],
        )


def _address_of(view: View) -> str:
    """Returns the view's JSON, less the parts that a user has changed and then changed back."""
    parts = {name: part for name, part in msgspec.to_builtins(view).items() if part != {}}
    return msgspec.json.encode(parts).decode() if parts else ""


def _suffixes(key: PanelKey) -> list[str]:
    return ["png", "svg", "pdf", *(["csv"] if documents.has_csv(key) else [])]
