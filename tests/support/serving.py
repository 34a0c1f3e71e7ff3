"""Real servers on loopback, and a model of a table for them."""

import socket
import threading
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from http.client import HTTPResponse
from urllib.parse import urlsplit

import numpy as np
import requests

import howdah
from howdah.lib.dense.model import TableModel
from howdah.lib.dense.net import DenseNet
from howdah.lib.storage import Location
from howdah.lib.tables.columns import CATEGORY, NUMBER, TIME, TRUTH, Column, Reading
from howdah.lib.tables.preparation import TablePreparation

TOKEN = "a-token-for-the-tests"
ROW = {"size": 4.25, "colour": "red", "day": "2024-03-05", "ripe": True}


class Client(requests.Session):
    def __init__(self, url):
        super().__init__()
        self.url, self.trust_env = url, False

    def request(self, method, path, **options):
        return super().request(method, self.url + path, timeout=60, **options)

    def predictions(self, **request):
        response = self.post("/predict", **request)
        assert response.status_code == 200, response.text
        return response.json()["predictions"]

    def refusal(self, **request):
        response = self.post("/predict", **request)
        return f"{response.status_code} {response.json().get('error')}"

    def connect(self, first_bytes=b""):
        address = urlsplit(self.url)
        connection = socket.create_connection((address.hostname, address.port), timeout=20)
        connection.sendall(first_bytes)
        return connection


def response_on(connection):
    response = HTTPResponse(connection)
    response.begin()
    return f"{response.status} {response.read().decode()}"


@contextmanager
def served(model, **options):
    ready, stop = Future(), threading.Event()
    with ThreadPoolExecutor(1) as thread:
        server = thread.submit(
            howdah.serve, model, on_ready=ready.set_result, stop=stop, **{"port": 0} | options
        )
        try:
            wait([ready, server], return_when=FIRST_COMPLETED)
            with Client((ready if ready.done() else server).result().url) as client:
                yield client
        finally:
            stop.set()
        server.result()


def saved(model, path):
    model.save(Location.parse(path))
    return path


def table_model(classes=("low", "mid", "high")):
    number = Reading(NUMBER, "point")
    columns = (
        Column("size", number, 5.0, 2.0, marks_gaps=True),
        Column("colour", Reading(CATEGORY), categories=("7", "blue", "red")),
        Column("day", Reading(TIME, "day-first"), 1.71e9, 1e7),
        Column("ripe", Reading(TRUTH), 0.5, 0.5),
    )
    target = Column("y", Reading(CATEGORY)) if classes else Column("y", number, 70.0, 9.0)
    net = DenseNet((8, 40, 17, len(classes) or 1), "tanh")
    weights = np.random.default_rng(3).normal(0, 0.4, net.size)
    return TableModel(net, weights, TablePreparation(columns, target, classes))
