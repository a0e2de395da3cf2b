import pytest
from hypothesis import given
from hypothesis import strategies as st

from batfm.errors import BatfmError
from batfm.labels.annotations import read_annotations
from batfm.labels.events import Event
from batfm.labels.readers.audacity import write_audacity
from batfm.labels.readers.raven import write_raven
from batfm.manifests.inputs import Inputs

RAVEN = "Selection\tView\tBegin Time (s)\tEnd Time (s)\tAnnotation"
FORMS = {
    "A.Table.1.selections.txt": f"{RAVEN}\n1\tW\t10\t12.5\tbuzz\n1\tS\t10\t12.5\tbuzz",
    "many.txt": f"{RAVEN}\tBegin Path\tFile Offset (s)\n1\tS\t310\t312.5\tbuzz\tC:\\x\\a.WAV\t10",
    "a.txt": "10,000000\t12,500000\tbuzz\r\n\\\t2000,0\t4000,0\r\n\r\n",
    "true-times.csv": "My buzzes\n\nPath;Start_s;End_s;Label\na.wav;1;1,25;buzz\n",
}


def events_of(folder, labels, factor=1):
    inputs = Inputs([folder / "a.wav", folder / "b.wav"])
    annotations = read_annotations(inputs, labels, complete=False)
    first, second = inputs
    assert annotations.covers(first) and not annotations.covers(second)
    return annotations.events(first, factor)


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_true_times(tmp_path, name):
    (tmp_path / name).write_text(FORMS[name])
    assert events_of(tmp_path, tmp_path, factor=10) == [Event(1, 1.25, "buzz")]


@given(
    st.lists(st.tuples(st.integers(0, 9999), st.integers(0, 99), st.text('ab "\t\n,', max_size=5)))
)
def test_what_is_written_reads_back(tmp_path_factory, spans):
    folder = tmp_path_factory.mktemp("labels")
    events = [Event(a / 100, (a + b) / 100, f"x{text}y", 1000, 2000, 0.5) for a, b, text in spans]
    write_raven(folder / "a.selections.txt", events, 5000)
    write_audacity(folder / "a.txt", events)
    expected = sorted({(e.start_s, e.end_s, e.one_line_label) for e in events})
    for labels in (folder, *folder.iterdir()):
        assert [(e.start_s, e.end_s, e.label) for e in events_of(folder, labels)] == expected


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", "1\t2\tcall\n3\tsoon\tcall", r"a\.txt, line 2: 'soon' is not a time"),
        ("a.txt", f"{RAVEN}\n1\tS\t5\t4\tcall", "line 2: the event ends at 4, before"),
        ("c.txt", "1\t2\tcall", "no annotations here name one of the recordings"),
    ],
)
def test_bad_files(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(BatfmError, match=cause):
        events_of(tmp_path, tmp_path)


@pytest.mark.parametrize("label", ["=1+1", "@SUM(A1)", "-2", '"=1+1"'])
def test_a_raven_cell_is_no_formula_and_reads_back(tmp_path, label):
    write_raven(path := tmp_path / "a.selections.txt", [Event(1, 2, label, probability=1)], 5000)
    assert path.read_text().splitlines()[1].split("\t")[7] == f"'{label}"
    assert events_of(tmp_path, path)[0].label == label
