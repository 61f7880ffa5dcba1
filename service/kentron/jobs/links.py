"""The paths at which a job and its files are served."""

from kentron.jobs.engines.messages import decode_arrays
from kentron.jobs.storage.schema import UNFINISHED, Job, Message
from kentron.schemas.plots import PlotName, plots_of


def plots_of_job(job: Job | Message) -> list[PlotName]:
    shapes = {name: info.shape for name, info in decode_arrays(job.arrays).items()}
    return plots_of(job.task, shapes)


def links_of(job: Job | Message, root_path: str) -> dict[str, str]:
    path = f"{root_path}/v1/jobs/{job.id}"
    links = {"self": path, "events": f"{path}/events"}
    if job.status in UNFINISHED:
        links["cancel"] = f"{path}/cancel"
    links |= {name: f"{path}/arrays/{name}.json" for name in decode_arrays(job.arrays)}
    if "labels" in links:
        links["table"] = f"{path}/table.csv"
    if job.status == "succeeded":
        links["report"] = f"{path}/report"
        links |= {f"{name}_plot": f"{path}/plots/{name}.svg" for name in plots_of_job(job)}
    return links
