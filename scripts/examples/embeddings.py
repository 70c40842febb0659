"""Embeds documents in batches with all-MiniLM-L6-v2, and finds those nearest to a question.

It needs the libraries in embeddings.txt. For a GPU, install onnxruntime-gpu in onnxruntime's place.
"""

import argparse
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import snapshot_download
from tokenizers import Padding, Tokenizer, Truncation

from rainband.actors import run
from rainband.topology import BatchBolt, ListSpout, Topology, agg
from rainband.topology.connectors import TextSpout

MODEL = "Xenova/all-MiniLM-L6-v2"
FILES = ["tokenizer.json", "onnx/model.onnx"]
DOCUMENTS = [
    "Heavy showers are expected along the coast this evening.",
    "The central bank left interest rates unchanged.",
    "Knead the dough, then let it rise for an hour.",
    "The striker scored twice in the second half.",
]


class Embed(BatchBolt):
    outputs = ["line", "vector"]
    batch_size = 64

    def __init__(self, folder, gpu):
        self.folder, self.gpu = Path(folder).resolve(), gpu

    def open(self):
        tokenizer = Tokenizer.from_file(self.folder / FILES[0])
        tokenizer.truncation, tokenizer.padding = Truncation(256), Padding()
        self.tokenizer = tokenizer.compile()
        providers = ["CUDAExecutionProvider"] * self.gpu + ["CPUExecutionProvider"]
        self.model = onnxruntime.InferenceSession(self.folder / FILES[1], providers=providers)

    def embed(self, texts):
        encoded = self.tokenizer.encode_batch(texts)
        ids = np.array([text.ids for text in encoded])
        mask = np.array([text.attention_mask for text in encoded])
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        pooled = (self.model.run(None, inputs)[0] * mask[:, :, None].astype("f4")).sum(axis=1)
        return pooled / np.linalg.norm(pooled, axis=1, keepdims=True)

    def process_batch(self, batch):
        self.emit_batch({"line": batch["line"], "vector": self.embed(batch["line"])})


class Score(BatchBolt):
    outputs = ["line", "score"]

    def __init__(self, question):
        self.question = question

    def process_batch(self, batch):
        self.emit_batch({"line": batch["line"], "score": batch.array("vector") @ self.question})


def has_gpu():
    built_for_it = "CUDAExecutionProvider" in onnxruntime.get_available_providers()
    if not built_for_it or not shutil.which("nvidia-smi"):
        return False
    return b"GPU" in subprocess.run(["nvidia-smi", "-L"], capture_output=True).stdout


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help="text files with a document on each line")
    parser.add_argument("--question", default="Do I need an umbrella?")
    parser.add_argument("--model", help=f"a folder that has {MODEL}; by default it is downloaded")
    options = parser.parse_args()
    folder = options.model or snapshot_download(MODEL, allow_patterns=FILES)
    here = Embed(folder, gpu=False)
    here.open()

    topology = Topology("embeddings")
    sample = ListSpout([[line] for line in DOCUMENTS], fields=["line"])
    lines = topology.spout("lines", TextSpout(options.files) if options.files else sample)
    gpu = has_gpu()
    vectors = topology.bolt("embed", Embed(folder, gpu), inputs=lines, gpus=int(gpu))
    scores = topology.bolt("score", Score(here.embed([options.question])[0]), inputs=vectors)
    nearest = scores.aggregate(best=agg.top("line", 3, by="score"))
    for line, score in run(topology, collect=[nearest])[nearest][0].best:
        print(f"{score:.2f} {line!r}")


if __name__ == "__main__":
    main()
