"""The quick ways give what the plain ways give, and the default run stays light."""

import json
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from corpora import KEPT, QUESTION, WHOLE, jsonl, numbered, think
from datasets import load_dataset
from hypothesis import given, settings
from hypothesis import strategies as st

from hcc_datasets import Cleaner, HCCCutter, HCCError
from hcc_datasets.columns import workers
from hcc_datasets.columns.lazy_cutter import LazyCutter
from hcc_datasets.columns.loading import digest, load_cutter
from hcc_datasets.columns.numpy_head import NumpyHead
from hcc_datasets.columns.token_counter import TokenCounter
from hcc_datasets.corpus.pool import in_order
from hcc_datasets.rows import BATCH_BYTES
from hcc_datasets.sources.finding import find_source
from hcc_datasets.sources.reading import Corpus
from hcc_datasets.traces.words import tally


@pytest.fixture(scope="module")
def shipped():
    return load_cutter(None)


@settings(max_examples=15)
@given(st.lists(st.integers(1, 700), min_size=1, max_size=5), st.integers(0, 99))
def test_the_numpy_head_computes_what_the_model_does(shipped, lengths, seed):
    rng, slots = np.random.default_rng(seed), shipped.config.word_slots
    mean, scale = shipped.cue_scaler.mean.numpy(), shipped.cue_scaler.scale.numpy()
    codes = np.append(shipped.word_input.vocabulary.numpy(), [5, 2**24 - 1])
    tables = [
        np.hstack([rng.normal(mean, scale, (length, len(mean))), rng.choice(codes, (length, slots))]).astype(np.float32)
        for length in lengths
    ]
    expected = shipped.estimate([torch.zeros(length, 0) for length in lengths], list(map(torch.from_numpy, tables)))
    head = NumpyHead(LazyCutter().arrays(), shipped.config.calibration["temperature"])
    for (probabilities, open_ended), theirs in zip(head.estimate(tables), expected, strict=True):
        np.testing.assert_allclose(probabilities, theirs.probabilities, atol=2e-5)
        assert open_ended == pytest.approx(theirs.open_ended, abs=2e-5)


def test_the_shipped_files_give_the_models_own_digest_and_settings(shipped):
    assert LazyCutter().digest() == digest(shipped)
    assert all(getattr(shipped.config, name) == value for name, value in vars(LazyCutter().config).items())


def test_a_change_to_the_model_in_memory_is_used(samples):
    cutter, batch = HCCCutter(), {name: [value] for name, value in samples[0].items()}
    before = cutter(batch)["hcc_cut_probs"][0]
    cutter.model.cut_head.weight.data *= -1
    assert not np.allclose(cutter(batch)["hcc_cut_probs"][0], before, atol=0.01)


@given(st.lists(st.text("ab 12.,'\n\t\u00a0中🙂<|>\\", max_size=12).map(" {}x".format), min_size=1, max_size=4))
def test_counting_by_words_equals_tokenising(tokenizer, pieces):
    counted = TokenCounter(LazyCutter().config.backbone_revision).count(pieces)
    assert counted.tolist() == [len(tokenizer.encode(piece)) for piece in pieces]


@given(st.lists(st.integers(-3, 3) | st.integers(-(2**63), 2**63 - 1)))
def test_tally_equals_numpys_unique(values):
    codes = np.array(values, dtype=np.int64)
    np.testing.assert_equal(tally(codes), np.unique(codes, return_index=True, return_inverse=True, return_counts=True))


def test_a_rendered_chat_takes_memory_in_step_with_its_turns():
    def peak(turns):
        turn = f"<|im_start|>user\n{QUESTION}<|im_end|>\n<|im_start|>assistant\n{{}}<|im_end|>\n"
        text = "".join(turn.format(think(WHOLE)) for _ in range(turns))
        tracemalloc.start()
        assert cleaner({"text": [text]})["text"] == [text.replace(WHOLE, KEPT)]
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    cleaner = Cleaner()
    peak(1)
    assert peak(200) < 6 * peak(50)


@pytest.mark.parametrize("name", ["wide.jsonl", "wide.parquet"])
def test_batches_are_bounded_in_bytes(tmp_path, name):
    rows = [{**row, "image": "x" * 200_000} for row in numbered(40)]
    (tmp_path / "wide.jsonl").write_text(jsonl(rows))
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "wide.parquet")
    tables = [table for _, table in Corpus.scan(find_source([str(tmp_path / name)])).tables("train")]
    assert max(table.nbytes for table in tables) < 2 * BATCH_BYTES
    assert pa.concat_tables(tables).to_pylist() == rows


@pytest.mark.parametrize(
    ("variables", "cores"),
    [
        ({}, 64),
        ({"LOCAL_WORLD_SIZE": "8"}, 8),
        ({"SLURM_JOB_ID": "1", "SLURM_CPUS_PER_TASK": "6"}, 6),
        ({"SLURM_JOB_ID": "1", "SLURM_CPUS_ON_NODE": "12", "SLURM_NTASKS": "4"}, 12),
        ({"SLURM_JOB_ID": "1", "SLURM_CPUS_ON_NODE": "12", "SLURM_NTASKS": "4", "SLURM_STEP_ID": "0"}, 3),
        ({"SLURM_JOB_ID": "1", "SLURM_STEP_ID": "0", "SLURM_NTASKS": "8", "SLURM_NNODES": "4"}, 32),
        ({"RAY_RAYLET_PID": "1", "OMP_NUM_THREADS": "2"}, 2),
    ],
)
def test_the_cores_that_a_job_may_use(monkeypatch, variables, cores):
    monkeypatch.setattr(workers, "cpu_count", lambda: 64)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert workers.usable_cores() == cores


@pytest.mark.slow
def test_several_processes_give_the_result_of_one_and_none_loads_torch(hcc, tmp_path):
    (tmp_path / "in.jsonl").write_text(jsonl(numbered(30)))
    flags = ["clean", "in.jsonl", "--shard-size", "4", "--output"]
    hcc(*flags, "one", "--num-proc", 1)
    (tmp_path / "blocked").mkdir()
    for name in ("torch", "transformers"):
        (tmp_path / f"blocked/{name}.py").write_text("raise SystemExit('loaded')")
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(tmp_path / "blocked"), *sys.path])}
    subprocess.run(
        [sys.executable, "-m", "hcc_datasets", *flags, "two", "--num-proc", "2"], env=environment, check=True
    )
    for config in ("default", "records"):
        one, two = (json.dumps(load_dataset(name, config, split="train").to_list()) for name in ("one", "two"))
        assert one == two


@pytest.mark.slow
def test_a_worker_that_is_killed_gives_one_message():
    with pytest.raises(HCCError, match=r"worker process was killed.*--num-proc"):
        list(in_order(os._exit, iter([(1,)] * 3), 2))
