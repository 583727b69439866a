"""The peer of whole_study.py, which starts it in isolation: a plain Flower and PyTorch simulation.

Each client decodes its images once, trains channels last on a core of its own, and augments with
torchvision. The network, patients, schedule, validation and test-time views are mammofed's.
"""

import json
import math
import os
import sys
from functools import cache
from pathlib import Path

import numpy as np
import timm
import torch
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg
from flwr.simulation import run_simulation
from PIL import Image
from sklearn.metrics import roc_auc_score
from torch.utils.data import DataLoader, TensorDataset
from torchvision.transforms import InterpolationMode, v2

client, server = ClientApp(), ServerApp()
AUGMENT = v2.Compose(
    [
        v2.RandomVerticalFlip(),
        v2.RandomAffine(180, (0.04, 0.04), (0.86, 1.16), interpolation=InterpolationMode.BILINEAR),
    ]
)


@cache
def job():
    return json.loads(Path(os.environ["PEER_JOB"]).read_text())


@cache
def rows(site, split):
    files, labels = zip(*job()["sites"][site][split], strict=True)
    x = torch.from_numpy(np.stack([Image.open(file).convert("L") for file in files])).float()
    x = (x - x.mean(dim=(1, 2), keepdim=True)) / x.std(dim=(1, 2), keepdim=True)
    return x[:, None], torch.tensor(labels)


@cache
def shell():
    module = timm.create_model("resnet18", in_chans=1, num_classes=2)
    return module.to(memory_format=torch.channels_last)


def loaded(message):
    shell().load_state_dict(message.content["arrays"].to_torch_state_dict())
    return shell()


def forward(module, x):
    with torch.autocast("cpu", torch.bfloat16, enabled=job()["bf16"]):
        return module(x.contiguous(memory_format=torch.channels_last)).float()


@client.train()
def train(message, context):
    module, (x, y) = loaded(message).train(), rows(context.node_config["partition-id"], "train")
    done = (message.content["config"]["server-round"] - 0.5) / job()["rounds"]
    rate = job()["learning_rate"] * min(1, 6 * done) * (1 + math.cos(math.pi * done)) / 2
    optimiser = torch.optim.AdamW(module.parameters(), rate, fused=True)
    for images, labels in DataLoader(TensorDataset(x, y), job()["batch_size"], shuffle=True):
        logits = forward(module, torch.stack([AUGMENT(image) for image in images]))
        torch.nn.functional.cross_entropy(logits, labels).backward()
        optimiser.step()
        optimiser.zero_grad()
    content = {
        "arrays": ArrayRecord(module.state_dict()),
        "n": MetricRecord({"num-examples": len(y)}),
    }
    return Message(RecordDict(content), reply_to=message)


@client.evaluate()
@torch.no_grad()
def evaluate(message, context):
    """Validation after each round. After the last, validation and test with all the views."""
    module, site = loaded(message).eval(), context.node_config["partition-id"]
    last = message.content["config"]["server-round"] == job()["rounds"]
    for split in ("validation", "test")[: 1 + last]:
        x, y = rows(site, split)
        views = [(x.flip(2) if k > 3 else x).rot90(k, (2, 3)) for k in range(job()["views"])]
        logits = sum(
            torch.cat([forward(module, part) for part in view.split(32)])
            for view in (views if last else views[:1])
        )
    found = {"num-examples": len(y), "scores": logits.diff()[:, 0].tolist(), "y": y.tolist()}
    return Message(RecordDict({"metrics": MetricRecord(found)}), reply_to=message)


def joint_auc(replies, _):
    y, scores = ([v for own in replies for v in own["metrics"][key]] for key in ("y", "scores"))
    return MetricRecord({"auc": float(roc_auc_score(y, scores))})


@server.main()
def main(grid, context):
    source, sites = {"file": job()["weights"], "custom_load": False}, len(job()["sites"])
    module = timm.create_model(
        "resnet18", pretrained=True, pretrained_cfg_overlay=source, in_chans=1, num_classes=2
    )
    strategy = FedAvg(
        min_train_nodes=sites, min_available_nodes=sites, evaluate_metrics_aggr_fn=joint_auc
    )
    result = strategy.start(
        grid, ArrayRecord(module.state_dict()), job()["rounds"], train_config=ConfigRecord()
    )
    Path(job()["out"]).write_text(str(result.evaluate_metrics_clientapp[job()["rounds"]]["auc"]))


if __name__ == "__main__":
    # Imported by name, so that Ray's workers keep their decoded images between messages.
    import flower_peer

    backend = {
        "client_resources": {"num_cpus": 1, "num_gpus": 0},
        "init_args": {"num_cpus": int(sys.argv[1]), "include_dashboard": False},
    }
    sites = len(job()["sites"])
    run_simulation(flower_peer.server, flower_peer.client, sites, backend_config=backend)
