"""What the HTTP API asks of a request beyond its types."""

from model_runtime.protocol import Noul, Request, Score
from tamis.requests import ApiError, parse_request
from tamis.server.multipart import Body

MAX_VALUES = 500_000
"""More than any context holds. A parsed value takes some hundred bytes, however few it has in JSON."""
CONTENT = (str, dict, list)


def checked_request(body: Body, max_questions: int) -> Request:
    if len(body.json) > MAX_VALUES and sum(map(body.json.count, b",[{")) > MAX_VALUES:
        message = f"over {MAX_VALUES:,} commas and brackets cannot fit the maximum context length"
        raise ApiError(message, code="too_long")
    request = parse_request(body.json, body.attachments)
    if not isinstance(request.state, CONTENT):
        raise ApiError("state must be a string, an object or an array", param="state")
    if len(request.questions) > max_questions:
        raise ApiError(f"a request may have at most {max_questions:,} questions", param="questions")
    for name, question in request.questions.items():
        param = f"questions.{name[:200]}"
        if isinstance(question, Noul) and question.instructions is None and not question.criteria:
            raise ApiError(f"{param}: a noul needs instructions or criteria", param=param)
        # The levels come back as the legend, where the SDKs take nothing else.
        if isinstance(question, Score) and not all(isinstance(level, CONTENT) for level in question.criteria):
            raise ApiError(f"{param}: each level must be a string, an object or an array", param=param)
    return request
