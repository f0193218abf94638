"""Opens a lesson in JupyterLab, in a real browser, and runs it."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pytest

LESSON = Path(__file__).parents[1] / "notebooks" / "01_first_kernel.ipynb"
BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
PATIENCE = 180  # seconds
# Every cell stays in the page, and nothing asks the network for news.
SETTINGS = {
    "notebook-extension/tracker": {"windowingMode": "none"},
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
}


@pytest.fixture
def lab(tmp_path):
    """The address of the lesson, without its stored outputs, on a private JupyterLab."""
    notebook = nbformat.read(LESSON, as_version=4)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
    notebook.cells.append(nbformat.v4.new_code_cell("print('the', 'end', sep='-')"))
    nbformat.write(notebook, tmp_path / LESSON.name)
    for plugin, values in SETTINGS.items():
        path = tmp_path / "settings" / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(values))
    folders = [
        "JUPYTER_RUNTIME",
        "JUPYTER_CONFIG",
        "JUPYTER_DATA",
        "JUPYTERLAB_SETTINGS",
        "JUPYTERLAB_WORKSPACES",
    ]
    private = {f"{name}_DIR": str(tmp_path / name.split("_")[1].lower()) for name in folders}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = [
        sys.executable,
        "-m",
        "jupyterlab",
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
    ]
    command.append("--LabApp.extension_manager=readonly")
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | private | {"PATH": path}) as server:
        try:
            deadline = time.monotonic() + PATIENCE
            while not list(tmp_path.glob("runtime/jpserver-*-open.html")):
                assert server.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.2)
            info = json.loads(next(tmp_path.glob("runtime/jpserver-*.json")).read_text())
            yield f"{info['url']}lab/tree/{LESSON.name}?token={info['token']}"
        finally:
            server.terminate()


@pytest.mark.skipif(not BROWSER, reason="needs Chromium or Chrome")
def test_a_lesson_runs_in_jupyterlab(lab):
    from playwright.sync_api import TimeoutError as BrowserTimeout
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=BROWSER).new_page()
        page.set_default_timeout(PATIENCE * 1000)
        page.goto(lab)
        page.get_by_text("| Idle").wait_for()
        # The menu closes again, or shows the command disabled, until the notebook has taken the focus.
        run_all = page.locator('.lm-Menu [data-command="runmenu:run-all"]:not(.lm-mod-disabled)')
        for _ in range(PATIENCE // 3):
            page.keyboard.press("Escape")
            page.get_by_role("menuitem", name="Run", exact=True).click()
            with contextlib.suppress(BrowserTimeout):
                run_all.click(timeout=3000)
                break
        outputs = page.locator(".jp-OutputArea-output")
        outputs.get_by_text("the-end").wait_for()
        assert outputs.locator("img").count() >= 2
        assert outputs.locator("table").filter(has_text="race").count() >= 1
