"""Ranking inside a FastAPI backend. Run: uvicorn examples.fastapi_backend:app"""

from fastapi import FastAPI

from matcher import Matcher
from matcher.serve import create_app

REPLIES = ["Which city would you like to eat in?", "Your balance is $420.", "Have a great day!"]

matcher = Matcher.load()
app = FastAPI()
# Optional: every route of the server, under /matcher/. Beyond loopback it needs api_key=, or no_key=True.
app.mount("/matcher", create_app(matcher))


@app.post("/suggest")
async def suggest(messages: list[str]) -> str:
    return (await matcher.arank(messages, REPLIES))[0].text
