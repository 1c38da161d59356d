"""Slurm's accounting records, as `sacct` prints them: delimited, in fixed width or as JSON."""

from sim.model.errors import InputError
from sim.traces.readers.sacct import fields, jobs, json_form, text_form
from sim.traces.records import Content, Records

HEADERS = (*fields.USED, *fields.DISTINCTIVE)


def recognises(content: Content) -> bool:
    if {"gpus", "submit", "job_id"} & set(content.options.columns):
        return False
    if content.is_json or content.typed:
        return json_form.recognises(content) or fields.are_sacct(content.table.headers())
    return text_form.recognises(content)


def read(content: Content) -> Records:
    try:
        if json_form.recognises(content):
            return jobs.read(json_form.table(content), content.options)
        is_table = content.is_json or content.typed
        return jobs.read(content.table if is_table else text_form.table(content), content.options)
    except fields.UnusableExport as error:
        raise InputError(f"{error} Export it with:\n  {fields.COMMAND}") from error
