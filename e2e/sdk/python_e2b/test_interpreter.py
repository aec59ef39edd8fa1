import base64
import os

import pytest
from e2b import NotFoundException, SandboxException
from e2b_code_interpreter import AsyncSandbox, Sandbox

PATIENT = {"timeout": 600, "request_timeout": 600}


@pytest.fixture(scope="module")
def box():
    return Sandbox.connect(os.environ["SANDBOX"], timeout=1800)


def run(box, code, **options):
    execution = box.run_code(code, **PATIENT, **options)
    assert execution.error is None
    return execution


def test_an_error_has_a_plain_traceback_and_keeps_the_state(box):
    failed = box.run_code("import sys\nkept = 1\nprint('oh', file=sys.stderr)\nkept / 0", **PATIENT)
    assert (failed.error.name, failed.error.value, failed.logs.stderr) == ("ZeroDivisionError", "division by zero", ["oh\n"])
    assert "kept / 0" in failed.error.traceback and "\x1b" not in failed.error.traceback
    following = run(box, "kept")
    assert (following.text, following.execution_count) == ("1", failed.execution_count + 1)


def test_a_data_frame_comes_as_html_and_as_data(box):
    (frame,) = run(box, "import pandas as pd\npd.DataFrame({'n': [1.5, None], 'at': pd.to_datetime(['2020-01-02', None])})").results
    assert frame.data == {"n": [1.5, None], "at": ["2020-01-02T00:00:00", None]}
    assert "<table" in frame.html and frame.is_main_result
    assert run(box, "{'a': [1, float('nan')]}").results[0].json == {"a": [1, None]}


def test_a_plot_comes_as_a_picture_and_as_a_chart(box):
    execution = run(box, "import matplotlib.pyplot as plt\nplt.bar(['a', 'b'], [3, 4])\nplt.title('图')\nplt.show()")
    (plot,) = execution.results
    assert base64.b64decode(plot.png).startswith(b"\x89PNG") and execution.logs.stderr == []
    assert (plot.chart.type, plot.chart.title, [(bar.label, bar.value) for bar in plot.chart.elements]) == ("bar", "图", [("a", 3), ("b", 4)])


def test_an_image_is_shown_when_it_is_saved(box):
    (image,) = run(box, "from PIL import Image\nImage.new('RGB', (2, 2)).save('a.png')").results
    assert image.png and box.files.exists("/home/user/a.png")


def test_code_sees_what_a_command_has_installed(box):
    box.commands.run('site=$(python3 -m site --user-site); mkdir -p $site; echo "x = 5" > $site/installed_later.py', timeout=600)
    assert run(box, "import installed_later; installed_later.x").text == "5"


@pytest.mark.anyio
async def test_contexts_from_async_code():
    box = await AsyncSandbox.connect(os.environ["SANDBOX"], timeout=1800, request_timeout=600)
    context = await box.create_code_context(language="js", cwd="/tmp")
    lines = []
    await box.run_code("var mine = 1; console.log(process.cwd())", context=context, on_stdout=lambda out: lines.append(out.line), **PATIENT)
    assert lines == ["/tmp\n"]
    assert [c.language for c in await box.list_code_contexts()] == ["python", "javascript", "javascript"]
    assert (await box.run_code("typeof mine", language="js", **PATIENT)).text == "undefined"

    await box.restart_code_context(context)
    assert (await box.run_code("mine", context=context, **PATIENT)).error.name == "ReferenceError"
    await box.remove_code_context(context)
    with pytest.raises(NotFoundException):
        await box.run_code("1", context=context)
    with pytest.raises(SandboxException, match="not a folder"):
        await box.create_code_context(cwd="/absent")
