"""One window serves the whole run, since opening one takes seconds. Each test gets a new dock in it."""

import gc
import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from napari_lungnodule import read_scan, read_truth
from napari_lungnodule.core.findings import Findings, Origin
from napari_lungnodule.core.mask import Mask
from napari_lungnodule.sample import write_phantom

PLUGIN = "napari-lungnodule"


@pytest.fixture(scope="session", autouse=True)
def napari_of_our_own(tmp_path_factory):
    """With this plugin found, and with settings that are not the user's."""
    import napari.settings
    from napari.plugins import _initialize_plugins

    with pytest.MonkeyPatch.context() as patch:
        path = tmp_path_factory.mktemp("napari") / "settings.yaml"
        patch.setenv("NAPARI_CONFIG", str(path))
        patch.setenv("RESOURCE_NAME", "napari")  # As in gui.launch, or PyQt5 may crash at the first window.
        patch.setattr(napari.settings, "_SETTINGS", None)
        napari.settings.get_settings(path)
        _initialize_plugins()
        yield


@pytest.fixture(autouse=True)
def no_open_scans():
    from napari_lungnodule.gui import links

    links._open.clear()


@pytest.fixture(autouse=True)
def no_own_models(tmp_path, monkeypatch):
    monkeypatch.setenv("LUNGNODULE_MODELS", str(tmp_path / "models"))


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """The small phantom as DICOM, with its XML."""
    folder = write_phantom(tmp_path_factory.mktemp("chest"), small=True)
    scan = read_scan(folder)
    return SimpleNamespace(folder=folder, scan=scan, truth=read_truth(folder / "readings.xml", scan))


@pytest.fixture(scope="session")
def other_patient(small, tmp_path_factory):
    """Another chest on the same grid, without outlines."""
    from napari_lungnodule import write

    path = tmp_path_factory.mktemp("other") / "other.nii"
    write(replace(small.scan, array=np.ascontiguousarray(small.scan.array[:, :, ::-1])), path)
    return path


@pytest.fixture(scope="package")
def window(qapp):
    import napari

    viewer = napari.Viewer()
    viewer.window.resize(1100, 640)
    gc.freeze()  # napari collects garbage whenever a layer goes.
    yield viewer
    gc.unfreeze()
    viewer.close()


@pytest.fixture
def viewer(window, qtbot):
    yield window
    window.layers.selection.clear()
    window.layers.clear()
    window.dims.ndisplay = 2


class Models:
    """Stands in for the pipeline where a test is about the window.

    It finds true nodules 1 to 3, one false nodule (8) and one weak candidate (9), and misses the other true ones.
    """

    def __init__(self, truth):
        self.truth, self.calls = truth, []
        self.started, self.may_finish = threading.Event(), threading.Event()
        self.may_finish.set()

    def nodule(self, true, **fields):
        return replace(true, **{"origin": Origin.MODEL, "readings": (), "malignancy": 0.4, **fields})

    def analyze(self, scan, progress, **options):
        self.calls.append(options)
        self.started.set()
        while not self.may_finish.wait(0.01):
            progress(0.5, "Searching")
        true = self.truth.nodules
        found = [self.nodule(each, confidence=0.9 - 0.1 * index) for index, each in enumerate(true[:3])]
        for label, confidence, start in (8, 0.6, (5, 20, 20)), (9, 0.2, (60, 20, 20)):
            found.append(
                self.nodule(true[0], label=label, confidence=confidence, mask=Mask.of(np.ones((2, 4, 4)), start))
            )
        lungs = (scan.array < -500).astype(np.uint8)
        return Findings(scan, tuple(found), lungs, models={"segmenter": options["segmenter"]})

    def segment_at(self, scan, point, **options):
        near = [each for each in self.truth.nodules if np.linalg.norm(np.subtract(each.center, point)) < 6]
        return Findings(scan, tuple(self.nodule(each) for each in near), notices=() if near else ("No nodule here.",))

    def rate(self, findings, **options):
        return replace(findings, nodules=tuple(replace(each, malignancy=0.77) for each in findings.nodules))

    def explain(self, scan, nodule, **options):
        return nodule.mask.box, nodule.mask.array.astype(float)

    def warm_up(self, **options):
        pass


@pytest.fixture
def models(small, monkeypatch):
    from napari_lungnodule.gui import analysis

    models = Models(small.truth)
    monkeypatch.setattr(analysis, "pipeline", lambda: models)
    monkeypatch.setattr(analysis, "find_card", lambda name, stage: SimpleNamespace(name=name, threshold=0.5))
    yield models
    models.may_finish.set()


class User:
    """Works the dock and the canvas as a person would."""

    def __init__(self, viewer, qtbot):
        self.viewer, self.qtbot = viewer, qtbot
        self.open_dock()

    def open_dock(self):
        self.dock = self.viewer.window.add_plugin_dock_widget(PLUGIN, "Nodules")[1]
        self.space = self.dock.workspace
        self.wait()

    def close_dock(self):
        from qtpy.QtCore import QCoreApplication, QEvent

        if self.dock is not None:
            self.viewer.window.remove_dock_widget(self.dock)
            self.dock = None
            QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)

    def wait(self):
        self.qtbot.wait(1)
        self.qtbot.waitUntil(lambda: not self.space.jobs.running, timeout=120_000)

    def drop(self, path):
        layers = self.viewer.open(path, plugin=PLUGIN)
        self.wait()
        return layers

    def drag(self, path, onto):
        from qtpy.QtCore import QCoreApplication, QMimeData, QPoint, QPointF, Qt, QUrl
        from qtpy.QtGui import QDragEnterEvent, QDropEvent

        data = QMimeData()
        data.setUrls([QUrl.fromLocalFile(str(path))])
        how = Qt.DropAction.CopyAction, data, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
        for event in QDragEnterEvent(QPoint(5, 5), *how), QDropEvent(QPointF(5, 5), *how):
            QCoreApplication.sendEvent(onto, event)
        self.wait()

    def press(self, button):
        assert button.isEnabled()
        button.click()
        self.wait()

    def pick(self, combo, text):
        assert combo.findText(text) >= 0
        combo.setCurrentText(text)
        combo.activated.emit(combo.currentIndex())
        self.wait()

    def answer(self, banner, text):
        assert not banner.isHidden()
        self.press(next(button for button in banner.buttons if button.text() == text))

    def choose(self, button, text):
        button.menu().aboutToShow.emit()
        next(action for action in button.menu().actions() if action.text().startswith(text)).trigger()
        self.wait()

    def key(self, letter, modifier=None, on=None):
        from qtpy.QtCore import Qt

        key = getattr(Qt.Key, f"Key_{letter}")
        self.qtbot.keyClick(on or self.canvas(), key, modifier or Qt.KeyboardModifier.NoModifier)
        self.wait()

    def canvas(self, viewer=None):
        from napari_lungnodule.gui.canvases import canvas_of

        return canvas_of(viewer or self.viewer).canvas.native

    def click(self, index, viewer=None):
        """Bring a voxel to the middle of a canvas, and click it with the mouse."""
        from qtpy.QtCore import Qt

        from napari_lungnodule.gui.links import to_world

        world, canvas = to_world(self.space.case.scan, index), self.canvas(viewer)
        self.viewer.dims.point = tuple(world)
        self.viewer.scene.camera.zoom = 4
        self.viewer.scene.camera.center = tuple(world[list(self.viewer.dims.displayed)])
        self.qtbot.mouseClick(canvas, Qt.MouseButton.LeftButton, pos=canvas.rect().center())
        self.wait()

    @property
    def nodules(self):
        return self.viewer.layers["Nodules"]

    @property
    def findings(self):
        return self.space.review.findings

    @property
    def message(self):
        return "" if self.dock.message.isHidden() else self.dock.message.text.text()

    def table(self):
        """The columns by their titles, with those that a narrow table leaves to its tooltips."""
        from qtpy.QtCore import Qt

        view = self.dock.findings.table
        model = view.model()
        return {
            model.headerData(column, Qt.Orientation.Horizontal): [
                model.data(model.index(row, column)) for row in range(model.rowCount())
            ]
            for column in range(model.columnCount())
            if not view.isColumnHidden(column) or column in model.left_out
        }


@pytest.fixture
def plain_user(viewer, qtbot):
    user = User(viewer, qtbot)
    yield user
    user.close_dock()


@pytest.fixture
def user(models, plain_user):
    return plain_user


@pytest.fixture
def analysed(user, small):
    user.drop(small.folder)
    user.press(user.dock.run.analyze)
    assert user.message == ""
    return user


@pytest.fixture
def save_as(monkeypatch):
    """Answers the next file and folder dialogs with a path."""
    from qtpy.QtWidgets import QFileDialog

    def answer(path):
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(path), ""))
        monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(path))
        return path

    return answer
