"""Ranking inside a forking WSGI server. Run: gunicorn --preload --workers 2 examples.flask_backend:app"""

from flask import Flask, Response, jsonify, request

from matcher import InputError, Matcher

REPLIES = ["Which city would you like to eat in?", "Your balance is $420.", "Have a great day!"]

# Loaded once, before the fork. The workers are the parallelism, so each gets one thread.
matcher = Matcher.load(device="cpu", threads=1)
app = Flask(__name__)


@app.post("/suggest")
def suggest() -> Response:
    return jsonify(matcher.rank(request.json, REPLIES)[0].text)


@app.errorhandler(InputError)
def refuse(error: InputError) -> tuple[Response, int]:
    return jsonify(message=str(error)), 422
