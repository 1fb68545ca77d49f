"""Dock bookings: a plain REST API with an OpenAPI document. It knows nothing of agents."""

from datetime import date, timedelta
from pathlib import Path

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Route

_booked: set[tuple[str, date]] = set()


async def _free_days(request: Request) -> Response:
    dock, starting = request.path_params["dock"], date.fromisoformat(request.query_params["starting"])
    week = (starting + timedelta(days=n) for n in range(7))
    return JSONResponse({"dock": dock, "free": [str(day) for day in week if (dock, day) not in _booked]})


async def _book(request: Request) -> Response:
    dock, day = request.path_params["dock"], date.fromisoformat((await request.json())["day"])
    if (dock, day) in _booked:
        return JSONResponse({"error": f"The {dock} dock is taken on {day}."}, 409)
    _booked.add((dock, day))
    return JSONResponse({"booking": f"D-{len(_booked):04}", "dock": dock, "day": str(day)}, 201)


async def _bad_date(request: Request, error: Exception) -> Response:
    return JSONResponse({"error": "Write the date as 2027-03-04."}, 400)


application = Starlette(
    routes=[
        Route("/openapi.yaml", lambda _: FileResponse(Path(__file__).with_suffix(".yaml"))),
        Route("/docks/{dock}/free-days", _free_days),
        Route("/docks/{dock}/bookings", _book, methods=["POST"]),
    ],
    exception_handlers={ValueError: _bad_date, OverflowError: _bad_date},
)
