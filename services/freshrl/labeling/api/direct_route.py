"""A route class for frequent requests. FastAPI's handler takes longer to resolve parameters than these take to run."""

import inspect
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from pydantic import TypeAdapter, ValidationError, create_model


class DirectRoute(APIRoute):
    """Calls the endpoint directly if the request is valid. FastAPI's handler gets all others, and reports the error.

    The endpoint may have path and query parameters, one JSON body, and async dependencies that take only the request.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle_invalid_request = super().get_route_handler()
        dependant = self.dependant
        fields: dict[str, Any] = {
            field.name: (field.field_info.annotation, field.field_info)
            for field in (*dependant.path_params, *dependant.query_params)
        }
        parameters_model = create_model("Parameters", **fields)
        body_types: dict[str, Any] = {field.name: field.field_info.annotation for field in dependant.body_params}
        body_adapters = {name: TypeAdapter[Any](body_type) for name, body_type in body_types.items()}
        dependencies: dict[Any, Any] = {dependency.name: dependency.call for dependency in dependant.dependencies}
        result_adapter = TypeAdapter[Any](self.response_model)
        is_async = inspect.iscoroutinefunction(self.endpoint)
        call_endpoint = self.endpoint if is_async else partial(run_in_threadpool, self.endpoint)

        async def handle_request(request: Request) -> Response:
            if body_adapters and request.headers.get("content-type") != "application/json":
                return await handle_invalid_request(request)
            try:
                query = dict(request.query_params) if dependant.query_params else {}
                arguments = vars(parameters_model.model_validate(query | request.path_params))
                for name, adapter in body_adapters.items():
                    arguments[name] = adapter.validate_json(await request.body())
            except ValidationError:
                return await handle_invalid_request(request)
            for name, resolve_dependency in dependencies.items():
                arguments[name] = await resolve_dependency(request)
            if isinstance(result := await call_endpoint(**arguments), Response):
                return result
            if self.status_code == 204:
                return Response(status_code=204)
            content = result_adapter.dump_json(result, by_alias=True)
            return Response(content, self.status_code or 200, media_type="application/json")

        return handle_request
