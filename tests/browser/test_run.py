"""The Run button, on a miniature course and a real kernel."""

import pytest
from playwright.sync_api import expect

from browsing import axe_violations, hosted
from miniature import Miniature
from serving import LESSON, PAGE, Server, wait_until

pytestmark = pytest.mark.xdist_group("run")
RIGHT = "def triple(values):\n    return values * 3"
WRONG = "def triple(values):\n    return values[:, None] * 3"
ARE_ALIGNED = """(editors) => editors.every((editor) => {
  const code = editor.parentElement.querySelector("pre");
  const [over, under] = [editor, code].map((each) => getComputedStyle(each));
  return over.font === under.font && over.padding === under.padding;
})"""
IS_WRAPPED = "(box) => box.scrollWidth <= box.clientWidth"
IS_AT_ITS_END = """(box) => {
  const before = box.scrollTop;
  box.scrollBy(0, 100);
  return box.scrollHeight > box.clientHeight && box.scrollTop === before;
}"""
OPEN_SOCKET = """(address) => new Promise((resolve) => {
  const socket = new WebSocket(address);
  socket.onopen = () => { socket.close(); resolve("open"); };
  socket.onerror = () => resolve("refused");
})"""


@pytest.fixture(scope="module", autouse=True)
def patience():
    """Wait for a kernel or a build on a busy machine."""
    expect.set_options(timeout=120_000)
    yield
    expect.set_options(timeout=None)


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    course = Miniature(tmp_path_factory.mktemp("run"))
    course.lesson("one", LESSON)
    course.lesson("changing", LESSON)
    return course


@pytest.fixture(scope="module")
def server(course):
    with Server(course) as server:
        yield server
    assert "Traceback" not in server.log, server.log


@pytest.fixture
def blank(browser):
    errors = []
    with browser.new_context() as context:
        context.set_default_timeout(120_000)
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert errors == []


@pytest.fixture
def page(blank, server):
    blank.goto(server.lesson_address)
    return blank


@pytest.fixture
def tokenless(blank, server):
    """A lesson that can be edited, without the cost of starting Python."""
    blank.goto(server.origin + PAGE)
    return blank


class Cell:
    """The first cell that holds a piece of code, however it is edited afterwards."""

    def __init__(self, page, fragment):
        boxes = page.locator(".lesson-cell")
        texts = boxes.all_text_contents()
        self.box = boxes.nth(next(n for n, t in enumerate(texts) if fragment in t))
        self.editor = self.box.locator("textarea")
        self.status = self.box.get_by_role("status")
        self.output = self.box.locator(".live-output")
        self.badge = self.box.get_by_text("Solved", exact=True)

    def button(self, name):
        return self.box.get_by_role("button", name=name, exact=True)

    def start(self, code=None):
        if code is not None:
            self.editor.fill(code)
        self.button("Run").click()

    def finish(self):
        expect(self.button("Stop")).to_be_hidden()
        return self.output.inner_text().strip() if self.output.count() else ""

    def run(self, code=None):
        self.start(code)
        return self.finish()

    def stop(self, code):
        self.start(f"print('began', flush=True)\n{code}")
        expect(self.output).not_to_be_empty()
        self.button("Stop").click()
        return self.finish()


def test_an_edited_cell_shows_torch_output_a_figure_and_a_traceback(page):
    cell = Cell(page, "largest")
    assert cell.run("print(y @ y)\nplt.plot(x, y)\nplt.show()") == "tensor(56.)"
    expect(cell.box.locator("> .printed")).to_be_hidden()
    for theme in ("light", "dark"):
        page.emulate_media(color_scheme=theme)
        figure = cell.output.get_by_role("img")
        expect(figure).to_have_class(f"only-{theme}")
        assert figure.evaluate("image => image.decode().then(() => image.naturalWidth)")

    traceback = cell.run("print('before')\ny @ torch.ones(3)")
    assert traceback.startswith("before") and "RuntimeError" in traceback
    assert "line 2" in traceback and "\x1b" not in traceback
    assert "\n\n" not in traceback.partition("Traceback")[2]
    expect(cell.status).to_have_text("Failed.")
    assert "filled with the scalar value" in cell.run("torch.ones?")

    markup = "<img src=x onerror=alert(1)><b>bold</b>"
    html = f"from IPython.display import HTML\ndisplay(HTML({markup!r}))"
    shown = cell.run(f"{html}\nprint({markup!r})\nraise ValueError({markup!r})")
    assert shown.count(markup) >= 2
    assert cell.output.locator("img, b").count() == 0


def test_earlier_cells_run_when_needed_and_only_then(page):
    first, second, last = (
        Cell(page, text) for text in ("arange(4", "2 * x", "largest")
    )
    assert first.run() == "sum 6.0"  # without the generator that its last line returns
    assert last.run("x.shape") == "torch.Size([4])"
    expect(last.status).to_contain_text("after earlier cells")
    assert second.output.count() == 0

    last.run("x += 100")
    expect(last.status).not_to_contain_text("after earlier cells")
    assert second.run() == "doubled [0.0, 2.0, 4.0, 6.0]"  # as if `last` had never run

    first.editor.fill("x = torch.ones(2)\nruns = globals().get('runs', 0) + 1")
    for _ in range(2):
        assert last.run("print(y.tolist(), runs)") == "[2.0, 2.0] 1"
    expect(second.output).to_have_text("doubled [2.0, 2.0]")

    second.editor.fill("1 / 0")
    last.run()
    expect(last.status).to_contain_text("an earlier cell failed")
    expect(second.output).to_contain_text("ZeroDivisionError")


def test_an_exercise_is_failed_then_solved_and_stays_solved(page):
    exercise, checker = Cell(page, "def triple"), Cell(page, "def check_triple")
    exercise.run(WRONG)
    expect(checker.output).to_contain_text("has shape (2, 1), expected (2,)")
    expect(exercise.status).to_have_text("Not solved yet.")

    page.locator(".solution summary").first.click()
    assert Cell(page, "return 3 * values").run() == "Exercise triple is solved."
    page.get_by_text("Checker", exact=True).click()
    assert "is open" in checker.run()  # it judges the reader's code, not the solution
    exercise.run("def triple(:")
    assert Cell(page, "x.mean()").run() == "mean 1.5"
    expect(exercise.badge).to_be_hidden()

    exercise.run(RIGHT)
    exercise.button("Reset").click()
    exercise.button("Bring my edit back").click()
    for _ in range(2):
        expect(checker.output).to_have_text("Exercise triple is solved.")
        expect(exercise.badge).to_be_visible()
        expect(exercise.editor).to_have_value(RIGHT)
        page.reload()
    exercise.editor.fill(WRONG)
    expect(exercise.badge).to_be_hidden()


def test_stop_ends_any_loop(page):
    cell = Cell(page, "largest")
    assert "KeyboardInterrupt" in cell.stop("kept = 1\nwhile True: pass")
    expect(cell.status).to_have_text("Stopped.")
    assert cell.run("kept") == "1"

    assert len(cell.stop("while True: print('flood' * 20)")) < 30_000
    assert cell.run("1 + 1") == "2"

    cell.stop("import signal\nsignal.signal(2, signal.SIG_IGN)\nsignal.pause()")
    expect(cell.status).to_contain_text("Stopped by ending Python")
    assert cell.run("print(y.sum())") == "tensor(12.)"


def test_a_dead_kernel_is_reported_and_replaced(page):
    cell, crash = Cell(page, "largest"), "import os; os._exit(1)"
    cell.run(crash)
    expect(cell.status).to_contain_text("Python has ended")
    expect(cell.editor).to_have_value(crash)
    Cell(page, "def triple").run()
    expect(cell.status).to_have_text("Python ended while this cell ran.")
    assert cell.run("print(y.sum())") == "tensor(12.)"


def test_reset_restores_a_cell_or_the_lesson(page):
    second, last = Cell(page, "2 * x"), Cell(page, "largest")
    original = second.editor.input_value()
    second.run("x += 100\ny = x")
    assert last.run() == "largest 103.0"
    second.button("Reset").click()
    assert last.output.count() == 0  # which came from the edit
    expect(second.editor).to_have_value(original)
    expect(second.box.locator("> .printed")).to_be_visible()
    assert second.box.locator(".source pre span").count() > 3  # highlighted again
    assert last.run() == "largest 6.0"
    second.button("Bring my edit back").click()
    expect(second.editor).to_have_value("x += 100\ny = x")
    expect(second.button("Bring my edit back")).to_be_hidden()

    last.run("leftover = 1")
    page.get_by_role("button", name="Reset lesson").click()
    expect(page.locator(".live-output, .is-edited")).to_have_count(0)
    page.get_by_role("button", name="Bring my edits back").click()
    expect(last.editor).to_have_value("leftover = 1")
    assert "NameError" in last.run("leftover")


def test_the_keyboard_is_enough(page):
    cell = Cell(page, "largest")
    cell.editor.fill("")
    page.keyboard.type("for n in x[:2]:\nprint(int(n))")
    page.keyboard.press("Shift+Enter")
    assert cell.finish() == "0\n1"
    page.keyboard.press("Tab")
    expect(cell.button("Run")).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")  # Reset, which then hides
    expect(cell.button("Run")).to_be_focused()


def test_the_copy_button_copies_the_edit(tokenless):
    tokenless.context.grant_permissions(["clipboard-read", "clipboard-write"])
    cell = Cell(tokenless, "largest")
    cell.editor.fill("mine = 1")
    cell.box.locator(".copybtn").click()
    assert tokenless.evaluate("navigator.clipboard.readText()").strip() == "mine = 1"


def test_reset_scrolls_back_to_the_start_of_the_lines(tokenless):
    tokenless.set_viewport_size({"width": 360, "height": 800})
    cell = Cell(tokenless, "def triple")
    cell.editor.fill("wide " * 40)
    cell.editor.evaluate("editor => editor.scrollBy(50, 0)")
    cell.button("Reset").click()
    assert cell.editor.evaluate("editor => editor.scrollLeft") == 0


def test_edits_are_kept_once_a_full_storage_has_room_again(tokenless):
    second, last = Cell(tokenless, "2 * x"), Cell(tokenless, "largest")
    tokenless.evaluate("""() => {
      const { setItem } = Storage.prototype;
      Storage.prototype.setItem = () => {
        Storage.prototype.setItem = setItem;
        throw new DOMException("Full, this once", "QuotaExceededError");
      };
    }""")
    second.editor.fill("y = 3 * x")
    second.editor.fill("y = 4 * x")
    last.editor.fill("y")
    tokenless.reload()
    expect(second.editor).to_have_value("y = 4 * x")


def test_a_used_page_is_accessible_and_fits_a_phone(page):
    cell, exercise = Cell(page, "largest"), Cell(page, "def triple")
    exercise.run(RIGHT)
    expect(exercise.badge).to_be_visible()
    cell.run("print(99 * 'wide\\n', 40 * 'wide ')\nplt.plot(x)\nplt.show()\nx @ x[1:]")
    page.evaluate("document.querySelectorAll('details').forEach((d) => d.open = true)")
    for theme, width in [("light", 1400), ("dark", 360)]:
        page.emulate_media(color_scheme=theme)
        page.set_viewport_size({"width": width, "height": 800})
        page.wait_for_function("document.getAnimations().length === 0")
        assert page.locator("textarea").evaluate_all(ARE_ALIGNED)
        assert axe_violations(page) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width

    assert cell.output.locator(".live-text pre").evaluate(IS_AT_ITS_END)
    assert cell.output.locator(".live-error pre").evaluate(IS_WRAPPED)
    cell.button("Reset").click()
    exercise.run(WRONG)
    assert Cell(page, "def check_triple").output.locator("pre").evaluate(IS_WRAPPED)


def test_a_kernel_starts_unasked_and_ends_when_the_reader_leaves(blank, server):
    wait_until(lambda: not server.kernels())
    blank.goto(server.lesson_address)
    assert blank.evaluate("location.href") == server.origin + PAGE
    assert blank.context.cookies() == []
    wait_until(server.kernels)
    blank.goto(server.origin)
    wait_until(lambda: not server.kernels())


@pytest.mark.parametrize("query", ["", "?token=wrong"])
def test_nothing_runs_without_the_token(blank, server, query):
    blank.goto(server.origin + PAGE + query)
    expect(blank.locator(".live-notice")).to_contain_text("address that the server")
    cell = Cell(blank, "largest")
    assert cell.run("print(1)") == ""
    expect(cell.status).to_contain_text("Could not start Python")


def test_another_origin_or_host_is_refused_with_the_token(blank, course, server):
    address = f"ws://127.0.0.1:{server.port}/_live/kernel?token={server.token}"
    blank.goto(server.origin)
    assert blank.evaluate(OPEN_SOCKET, address) == "open"
    with hosted(course.html) as elsewhere:
        blank.goto(elsewhere + PAGE[1:])
        assert blank.evaluate(OPEN_SOCKET, address) == "refused"
        assert blank.locator("textarea, .live-bar").count() == 0  # no pretence there
    # Chromium itself takes any *.localhost for this computer.
    response = blank.goto(server.address.replace("127.0.0.1", "other.localhost"))
    assert response.status == 403
    expect(blank.locator("body")).to_contain_text("another Host")


def test_saving_reloads_the_page_and_keeps_the_edits(blank, course, server):
    file, notice = "examples/part/changing.py", blank.locator(".live-notice")
    blank.goto(server.lesson_address.replace("one.html", "changing.html"))
    Cell(blank, "2 * x").editor.fill("y = 5 * x")
    Cell(blank, "largest").editor.fill("print('mine', y.sum())")

    course.edit(file, "y = 2 * x", "y = 2 * (x")
    expect(notice).to_contain_text(course.place("changing", "y = 2 * (x"))
    blank.reload()
    expect(notice).to_contain_text("The build failed")
    expect(blank.locator("article")).to_contain_text("doubled [0.0, 2.0")

    course.edit(file, "y = 2 * (x", "print('new')\n\n# %%\ny = 10 * x")
    expect(blank.locator("article")).to_contain_text("doubled [0.0, 10.0")
    expect(blank.locator(".live-orphans")).to_contain_text("y = 5 * x")
    expect(notice).to_be_empty()
    assert Cell(blank, "mine").run() == "mine tensor(60.)"
    blank.get_by_role("button", name="Discard them").click()
    blank.reload()
    assert blank.locator(".live-orphans").count() == 0


def test_edits_outlast_the_server(blank, course):
    notice = blank.locator(".live-notice")
    with Server(course) as first:
        blank.goto(first.lesson_address)
        Cell(blank, "largest").editor.fill("print('mine', y.sum())")
    expect(notice).to_contain_text("The server has stopped")

    with Server(course, first.port) as second:
        expect(notice).to_contain_text("address that the server printed")
        blank.goto(second.address)  # the token outlasts the page that it came with
        blank.goto(second.origin + PAGE)
        assert Cell(blank, "mine").run() == "mine tensor(12.)"
