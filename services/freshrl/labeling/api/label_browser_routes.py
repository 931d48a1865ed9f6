"""The routes for the label browser, which require the owner's link."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query

from freshrl.contracts import object_keys
from freshrl.contracts.experience import Clip
from freshrl.contracts.label_browser_api import LabelContext, LabelIdList, LabelQuery, LabelReport, LabelValue, RowId
from freshrl.labeling.api.auth import Context, require_owner
from freshrl.labeling.label_browser.editing import edit_label
from freshrl.labeling.label_browser.pictures import render_label
from freshrl.labeling.label_browser.search import read_label_row

MAX_PAGE_SIZE = 100
LabelId = Annotated[int, Path(alias="label", ge=0, lt=2**53)]

router = APIRouter(prefix="/api/owner/label-browser", dependencies=[Depends(require_owner)])


@router.get("/ids")
def find_label_ids(context: Context, query: Annotated[LabelQuery, Query()]) -> LabelIdList:
    """The ids of all matching labels, in order."""
    return LabelIdList(ids=context.label_search.find_label_ids(query))


@router.get("/labels")
def list_labels(
    context: Context, label_ids: Annotated[list[RowId], Query(alias="id", max_length=MAX_PAGE_SIZE)]
) -> list[LabelReport]:
    """The labels with these ids, in the same order. Unknown ids are omitted."""
    return context.label_search.get_reports(label_ids)


@router.put("/labels/{label}", status_code=204)
def replace_label(context: Context, label_id: LabelId, body: LabelValue) -> None:
    """Change, withdraw or restore a label. Its history keeps the old value, and `comment` is ignored. Idempotent."""
    edit_label(context.database, context.manifest, label_id, body)


@router.get("/labels/{label}/context")
def get_label_context(context: Context, label_id: LabelId, animated: bool = False) -> LabelContext:
    """The label's picture, text and continuous action. With `animated`, the picture plays the label's steps."""
    with context.database.read() as connection:
        row = read_label_row(connection, context.manifest.run, label_id)
    clip = Clip.from_bytes(context.store.get(object_keys.format_clip_key(row.clip)))
    return render_label(clip, row.step, row.last_step, is_animated=animated)
