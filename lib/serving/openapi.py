"""The OpenAPI document of one model's server."""

from dataclasses import Field
from importlib.metadata import version
from typing import Any

import msgspec

from howdah.lib.options import value_type
from howdah.lib.serving.answerer import Answerer
from howdah.lib.serving.query import query_parameters

Json = dict[str, Any]

_SCHEMAS = "#/components/schemas/"
_FILE = {"type": "string", "format": "binary"}
_REFUSALS = {
    "400": "The body is empty, or is broken JSON or a broken form.",
    "403": "The Host or Origin header is another site's.",
    "408": "The body came too slowly.",
    "413": "The body, or what it unpacks to, is over a limit.",
    "415": "The model does not take this kind of body.",
    "422": "The input cannot be scored.",
    "503": "The server is busy.",
}


class Answer(msgspec.Struct):
    """`predictions` are the rows that `howdah predict` writes for this input."""

    predictions: list[dict[str, Any]]
    warnings: list[str]


class Refusal(msgspec.Struct):
    """`error` names the cause."""

    error: str


class Description(msgspec.Struct):
    """`digest` is of the weights. `classes` is empty for regression."""

    kind: str
    digest: str
    classes: list[str]
    inputs: dict[str, Any]


def openapi_document(answerer: Answerer, has_token: bool) -> Json:
    """Anyone may read it, so behind a token it has no example, which would show the model's columns."""
    shapes = [answerer.JSON, Answer, Refusal, Description]
    (request, answer, refusal, description), schemas = msgspec.json.schema_components(
        shapes, ref_template=_SCHEMAS + "{name}"
    )
    bodies: Json = {}
    if answerer.JSON:
        bodies["application/json"] = {"schema": request} | (
            {} if has_token else {"example": answerer.example()}
        )
    bodies["application/octet-stream"] = {"schema": _FILE}
    bodies["multipart/form-data"] = {"schema": {"type": "object", "properties": {"file": _FILE}}}
    denied = {"401": _response("The token is missing or wrong.", refusal)} if has_token else {}
    predict = {
        "operationId": "predict",
        "summary": f"Answer {'JSON, or ' * bool(answerer.JSON)}a file: {answerer.FILE}",
        "parameters": list(map(_parameter, query_parameters(answerer.QUERY).values())),
        "requestBody": {"required": True, "content": bodies},
        "responses": {"200": _response("The answers.", answer), **denied}
        | {status: _response(cause, refusal) for status, cause in _REFUSALS.items()},
    }
    model = {
        "operationId": "model",
        "summary": "Describe the model",
        "responses": {"200": _response("Its classes and inputs.", description), **denied},
    }
    health = {
        "operationId": "health",
        "summary": "Check that the server is up",
        "security": [],
        "responses": {"200": _response("It is.", {"type": "object"})},
    }
    schemes = {"token": {"type": "http", "scheme": "bearer"}} if has_token else {}
    return {
        "openapi": "3.1.0",
        "info": {"title": "howdah", "version": version("howdah")},
        "paths": {"/predict": {"post": predict}, "/model": {"get": model}, "/health": {"get": health}},
        "components": {"schemas": schemas} | ({"securitySchemes": schemes} if schemes else {}),
        "security": [{name: []} for name in schemes],
    }


def _response(description: str, schema: Json) -> Json:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def _parameter(field: Field[Any]) -> Json:
    choices = {"enum": list(field.metadata["choices"])} if field.metadata["choices"] else {}
    schema = msgspec.json.schema(value_type(field)) | choices
    return {"name": field.name, "in": "query", "description": field.metadata["description"], "schema": schema}
