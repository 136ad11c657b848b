"""Which task trains each preset."""

from common.data.images import Dataset
from cvl.config import CVLConfig
from cvl.guided.task import GuidedTask
from cvl.task import CVLTask


def task(config: CVLConfig, data: Dataset, xla: bool = False) -> CVLTask:
    return (GuidedTask if config.preset == "guided" else CVLTask)(config, data, xla)
