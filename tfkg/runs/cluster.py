"""This process's role among the workers that TF_CONFIG lists."""

import json
import os

from tfkg.errors import InputError


def is_chief() -> bool:
    """Returns whether this worker writes the run directory: the chief, or else worker 0."""
    try:
        config = json.loads(os.environ["TF_CONFIG"])
        cluster, task = config["cluster"], config["task"]
        task_type, task_index = task["type"], int(task["index"])
        cluster[task_type][task_index]
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(
            "multi_worker requires TF_CONFIG, JSON with the cluster and this worker's task: "
            '{"cluster": {"worker": ["host1:2222", "host2:2222"]}, '
            '"task": {"type": "worker", "index": 0}}'
        ) from error
    return (task_type, task_index) == ("chief" if "chief" in cluster else "worker", 0)
