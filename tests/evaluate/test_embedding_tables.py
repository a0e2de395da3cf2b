"""Other tools' embeddings, as their users save them."""

import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import absolute_lines, entry, read_lines, write_lines
from hypothesis import given
from hypothesis import strategies as st

import batfm
from batfm.evaluate.embedding_table import read_embeddings
from batfm.evaluate.name_matching import NameMatcher
from batfm.labels.folds import joined_groups

NAMES = [f"night 1/rec{n}.wav" for n in range(6)]
VECTORS = np.random.default_rng(0).normal(size=(6, 12)).astype(np.float32)
MATCHER = NameMatcher(entry(f"/data/{name}") for name in NAMES)


def wide(stem="embedding_"):
    table = pd.DataFrame(VECTORS).add_prefix(stem)
    table.insert(0, "filenames", NAMES)
    return table.assign(labels=range(6), start_s=0.5)


def listed(convert):
    return pd.DataFrame({"start": 0.0, "clip": NAMES, "embedding": list(map(convert, VECTORS))})


def untidy(path):
    header, *rows = wide().to_csv(index=False, lineterminator="\r\n").splitlines(keepends=True)
    lines = ["Embeddings, June\r\n\r\n", header, *rows[:3], ",,\r\n", header, *rows[3:], "\r\n"]
    path.write_bytes("".join(lines).encode("utf-16"))


WRITERS = {
    "lightly.csv": lambda path: wide().to_csv(path, index=False),
    "index.csv": lambda path: wide("").to_csv(path),
    "named-index.csv": lambda path: pd.DataFrame(VECTORS, NAMES).to_csv(path),
    "no-header.csv": lambda path: pd.DataFrame(VECTORS, NAMES).to_csv(path, header=False),
    "r.txt": lambda path: pd.DataFrame(VECTORS, NAMES).to_csv(path, sep=" ", index_label=False),
    "european.csv": lambda path: wide("V").to_csv(path, sep=";", decimal=",", index=False),
    "untidy.csv": untidy,
    "lists.csv": lambda path: listed(np.ndarray.tolist).to_csv(path),
    "printed.csv": lambda path: listed(np.array).to_csv(path, index=False),
    "scalars.csv": lambda path: listed(list).to_csv(path, index=False),
    "birdnet.tsv": lambda path: listed(lambda x: ",".join(map(str, x))).to_csv(path, sep="\t"),
    "named.csv": lambda path: (
        pd.DataFrame(VECTORS, columns=[f"f{x}" for x in "abcdefghijkl"])
        .assign(file=NAMES, guild=range(6), class_id=1)
        .to_csv(path)
    ),
    "wide.xlsx": lambda path: wide().to_excel(path),
    "wide.parquet": lambda path: wide("").set_index("filenames").to_parquet(path),
    "lists.parquet": lambda path: listed(np.array).astype({"clip": "category"}).to_parquet(path),
    "arrays.npz": lambda path: np.savez(path, X=VECTORS, files=NAMES, y=list("aabbcc")),
    "windows.npz": lambda path: np.savez(path, NAMES, np.stack([VECTORS - 1, VECTORS + 1], 1)),
    "by-name.npz": lambda path: np.savez(path, **dict(zip(NAMES, VECTORS[:, None], strict=True))),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_form_gives_the_same_rows(name, tmp_path):
    WRITERS[name](tmp_path / name)
    table = read_embeddings(tmp_path / name, MATCHER, ["guild"])
    assert table.names == NAMES
    np.testing.assert_allclose(table.vectors, VECTORS, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("a.npz", lambda p: np.savez(p, x=VECTORS, n=np.array(NAMES, object)), "pickled"),
        ("a.npz", lambda p: p.write_bytes(b"PK"), "damaged"),
        ("a.parquet", lambda p: p.write_bytes(b"PAR1"), "damaged"),
        ("a.csv", lambda p: p.touch(), "no rows"),
        ("a.csv", lambda p: listed(lambda x: np.tile(x, 99)).to_csv(p), "cut short"),
        ("a.csv", lambda p: listed(lambda x: x[x > -1].tolist()).to_csv(p), "one length"),
        ("a.csv", lambda p: wide().assign(embedding_3="x").to_csv(p), "'embedding_3' must hold"),
        ("a.csv", lambda p: pd.DataFrame(VECTORS).to_csv(p), "no column that names"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(name, write, cause, tmp_path):
    write(tmp_path / name)
    with pytest.raises(batfm.BatfmError, match=f"{name}: .*{cause}"):
        read_embeddings(tmp_path / name, MATCHER, [])


def test_names_find_their_own_recordings_and_no_namesakes():
    matcher = NameMatcher(map(entry, ["/x/pond/a.wav", "/x/wood/b.wav", "/x/wood/c.wav"]))
    names = [r"D:\pond\A.WAV", "lake/a.wav", "pond/b.wav", "c_pulse1.png", "c_pulse2.png", "d"]
    rows_of, strays = matcher.match(names, "t.csv")
    assert rows_of == {"/x/pond/a.wav": [0], "/x/wood/c.wav": [3, 4]}
    assert strays == ["lake/a.wav", "pond/b.wav", "d"]
    with pytest.raises(batfm.BatfmError, match="could be"):
        matcher.match(["east/a.wav", "west/a.wav"], "t.csv")
    twins = NameMatcher(map(entry, ["/x/pond/a.wav", "/x/wood/a.wav"]))
    assert twins.match(["lake/a.wav", "wood/a"], "t") == ({"/x/wood/a.wav": [1]}, ["lake/a.wav"])
    with pytest.raises(batfm.BatfmError, match="put the folder in front"):
        twins.match(["a.wav"], "t.csv")


@given(st.lists(st.tuples(st.sampled_from("abcdef"), st.sampled_from("stuvwxyz")), min_size=1))
def test_joined_groups_split_no_group_and_no_recording(rows):
    groups, recordings = zip(*rows, strict=True)
    joined = joined_groups(groups, recordings)
    for units in (groups, recordings):
        assert len(set(zip(units, joined, strict=True))) == len(set(units))
    assert joined_groups(groups[::-1], recordings[::-1])[::-1] == joined
    assert joined_groups(groups, range(len(rows))) == list(groups)


def test_a_table_of_batfms_embeddings_scores_as_the_model_on_the_shared_recordings(
    run, survey, tmp_path
):
    """Each recording has two rows, whose mean is its embedding."""
    table = pd.read_parquet(batfm.embed(run, survey, tmp_path / "e.parquet").out)[3:]
    noise = list(np.random.default_rng(0).normal(0, 0.1, np.stack(table.embedding).shape))
    halves = [
        table.assign(embedding=table.embedding + [sign * x for x in noise]) for sign in (1, -1)
    ]
    strays = halves[0][:2].assign(path=["other.wav", "<i>.wav"])
    pd.concat([*halves, strays]).to_parquet(path := tmp_path / "theirs.parquet")
    result = batfm.probe([run, path], survey, tmp_path / "out", target="call_type", baselines=False)
    theirs = result["others"][str(path)]
    assert theirs["confusion"] == result["confusion"] and theirs["lead_interval"] == [0, 0]
    assert (result["recordings"], result["left_out"]) == (57, {f"no row in {path}": 3})
    assert (theirs["unmatched_names"], theirs["missing_recordings"]) == (2, 3)
    assert len(read_lines(tmp_path / "out" / "skipped.jsonl")) == 5
    assert "&lt;i&gt;.wav" in (tmp_path / "out" / "report.html").read_text()


def test_a_table_needs_no_audio_yet_copies_count_once(whistlers, tmp_path):
    lines = absolute_lines(whistlers)
    lines.append(lines[0] | {"path": str(shutil.copy(lines[0]["path"], tmp_path / "copy.wav"))})
    lines.append(lines[1] | {"path": "gone.wav"})
    vectors = pd.get_dummies(pd.Series([x["label"] for x in lines]), dtype=float)
    vectors.assign(path=[x["path"] for x in lines]).to_csv(tmp_path / "t.csv")
    result = batfm.probe(tmp_path / "t.csv", write_lines(tmp_path / "m.jsonl", lines), tmp_path)
    assert result["accuracy"] == 1 and result["left_out"] == {"copy of another": 1}
