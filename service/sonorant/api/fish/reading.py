"""`/v1/reading`: how a text would be spoken, without the audio."""

from typing import Annotated

from kui.wsgi import HttpResponse, JSONResponse

from sonorant.api.http import context
from sonorant.api.http.bodies import Parsed
from sonorant.api.http.responses import warning_header
from sonorant.api.translation import reading, speech_request
from sonorant_client.schema import Reading, ServeTTSRequest


def read(body: Parsed[ServeTTSRequest]) -> Annotated[HttpResponse, JSONResponse[200, {}, Reading]]:
    """Show how a text would be read

    The segments, words, phonemes and pauses that `/v1/tts` would speak for the same body.
    """
    request = speech_request(body, context.model_header())
    segments, warnings = context.service().read(request, body.text, caller=context.caller())
    # Fields such as `pinyin` and `voice` are set only where they apply.
    return JSONResponse(
        reading(segments).model_dump(exclude_unset=True), 200, warning_header(warnings)
    )
