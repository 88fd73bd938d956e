"""The admin's calls on a fleet's history."""

from harness.fleet import ADMIN


def call(fleet, method, path, body=None, **query):
    return fleet.http.request(method, f"/v1/admin/{path}", headers=ADMIN, json=body, params=query)


def get(fleet, path, **query):
    response = call(fleet, "GET", path, **query)
    assert response.is_success, response.text
    return response.json()


def items(fleet, path="history", limit=500, **query):
    """From every page."""
    page = get(fleet, path, limit=limit, **query)
    found = page["items"]
    while page["next"]:
        page = get(fleet, path, limit=limit, cursor=page["next"], **query)
        found += page["items"]
    return found


def ids(fleet, path="history", **query):
    return [item["id"] for item in items(fleet, path, **query)]


def send(fleet, pictures):
    """Their ids."""
    files = [("file", (f"{i}.png", data)) for i, data in enumerate(pictures)]
    results = fleet.http.post("/v1/predict/batch", files=files).json()["results"]
    return [answer["id"] for answer in results]


def label(fleet, labels, **more):
    body = [{"id": number, "label": name, **more} for number, name in labels.items()]
    response = call(fleet, "POST", "labels", body)
    assert response.is_success, response.text
    return response.json()["items"]
