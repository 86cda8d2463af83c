"""What a submission is called and labelled: write it, change it, and find submissions by it."""

from collections.abc import Mapping, Sequence

from sqlalchemy import ColumnElement, and_, select, true
from sqlalchemy.orm import Session, aliased

from tryout.domain.editing import Edit
from tryout.domain.errors import FieldProblem, InvalidFieldsError
from tryout.domain.labels import labels_from, split_label
from tryout.domain.listing import Search
from tryout.registry.database import Registry
from tryout.registry.rows import storable, submission_row
from tryout.registry.submission_log import add_line
from tryout.registry.tables import LabelRow, SubmissionRow

FEW = 500


def labels_of(row: SubmissionRow) -> dict[str, str]:
    return dict(sorted((label.key, label.value) for label in row.labels))


def describe(row: SubmissionRow, display_name: str, labels: Mapping[str, str]) -> None:
    row.request = row.request | {"display_name": display_name}
    row.folded_name = display_name.casefold()
    row.labels = [LabelRow(key=key, value=value) for key, value in labels.items()]


def edit(registry: Registry, submission_id: str, change: Edit, actor: str) -> None:
    """Its log keeps what each value was."""
    with registry.writing() as session:
        row = submission_row(session, submission_id)
        old_name, old = row.request["display_name"], labels_of(row)
        try:
            new_name, new = change.display_name or old_name, labels_from(old | change.labels)
        except ValueError as error:
            raise InvalidFieldsError([FieldProblem(field="labels", message=str(error))]) from None
        describe(row, new_name, new)
        pairs = {f"the label {key}": (old.get(key), new.get(key)) for key in change.labels}
        for what, (before, after) in {"the display name": (old_name, new_name), **pairs}.items():
            if before != after:
                news = f"{actor} changed {what} from {before or '(none)'} to {after or '(none)'}"
                add_line(session, row, "edit", news)


def found_by(search: Search) -> ColumnElement[bool]:
    conditions: list[ColumnElement[bool]] = [
        SubmissionRow.labels.any(key=key) if value is None else SubmissionRow.labels.any(key=key, value=value)
        for key, value in map(split_label, search.label)
    ]
    if search.display_name:
        part = storable(search.display_name).casefold()
        conditions.append(SubmissionRow.folded_name.contains(part, autoescape=True))
    return and_(true(), *conditions)


def few_found(session: Session, search: Search, *conditions: ColumnElement[bool]) -> Sequence[str] | None:
    """The ids that match, or None if they are many.

    A few are best read and sorted. Among many, walking an index in the wanted order soon fills a page.
    A database cannot always tell which of the two it has.
    """
    query = select(SubmissionRow.id).where(found_by(Search(display_name=search.display_name)), *conditions)
    for key, value in map(split_label, search.label):
        label = aliased(LabelRow)
        query = query.join(label, and_(label.submission_id == SubmissionRow.id, label.key == key))
        query = query if value is None else query.where(label.value == value)
    found = session.scalars(query.limit(FEW + 1)).all()
    return found if len(found) <= FEW else None
