"""Routes for datasets, which are uploaded once and used by many jobs."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from kentron.api.context import owner_of, service_of
from kentron.api.contract import upload_operation
from kentron.api.uploads import receive_upload
from kentron.errors import OptionError
from kentron.jobs.storage.blobs import inline
from kentron.schemas.jobs import Dataset
from kentron.schemas.options import ReadOptions

router = APIRouter(prefix="/v1/datasets", tags=["Datasets"])


@router.post("", status_code=201, response_model=Dataset, openapi_extra=upload_operation())
async def upload_dataset(request: Request) -> Response:
    """The format is told from the content. Reading options are kept for the jobs that use it."""
    service = service_of(request)
    async with receive_upload(request, service, data_only=True) as upload:
        options = ReadOptions.parse(upload.options)
        if upload.data is None:
            advice = "Send the file as the body, or as the multipart `file`."
            raise OptionError(f"There is no data. {advice}")
    given = options.model_dump_json(exclude_unset=True).encode()
    parts = {"input": upload.data, "input.options": inline(given)}
    description = await service.add_dataset(owner_of(request), parts)
    return JSONResponse(description, 201, {"Location": f"/v1/datasets/{description['id']}"})


@router.get("/{dataset_id}", response_model=Dataset)
async def read_dataset(request: Request, dataset_id: str) -> Response:
    return JSONResponse(await service_of(request).dataset(owner_of(request), dataset_id))


@router.delete("/{dataset_id}", status_code=204)
async def delete_dataset(request: Request, dataset_id: str) -> None:
    """Jobs that were already accepted keep their data."""
    await service_of(request).delete_dataset(owner_of(request), dataset_id)
