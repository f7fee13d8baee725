"""Span F1 and speed of Tamis's masking beside Presidio's analyzer, under the one scorer of `tamis eval`.

python benchmarks/pii.py PII.jsonl --presidio VENV/bin/python [--spacy-model en_core_web_lg] [--model flash]

VENV holds presidio-analyzer and the spaCy model. Each template_id of the data is a group.
"""

import argparse
import json
import subprocess
import time

from policies.masking.patterns import Found
from policies.masking.text import find_personal
from policies.pages import load_page_policy
from tamis.evaluation.spans import PRESIDIO_TYPES, evaluate_masking, read_texts, score_spans
from tamis.evaluation.stored import read_messages
from tamis.evaluation.summary import span_summary
from tamis.models import load_model
from tamis.settings import ModelSettings

PATTERNS = {"email", "card", "iban", "ssn", "phone"}
# Presidio has no street addresses, and its LOCATION also takes cities and countries, which are not scored.
ENTITIES = [name.upper() for name in PRESIDIO_TYPES if name != "street_address"] + ["IP_ADDRESS"]
PRESIDIO = """
import json, sys, time, tldextract
tldextract.extract = tldextract.TLDExtract(suffix_list_urls=())  # Its own copy of the list, with no request.
from presidio_analyzer import AnalyzerEngine, BatchAnalyzerEngine
from presidio_analyzer.nlp_engine import NlpArtifacts, NlpEngineProvider
texts, entities, model = json.load(sys.stdin)
models = {"nlp_engine_name": "spacy", "models": [{"lang_code": "en", "model_name": model}]}
engine = AnalyzerEngine(nlp_engine=NlpEngineProvider(nlp_configuration=models).create_engine())
options = {"language": "en", "score_threshold": 0.4}
engine.analyze(texts[0], **options)
start = time.process_time()
found = BatchAnalyzerEngine(engine).analyze_iterator(texts, batch_size=64, entities=entities, **options)
whole = time.process_time() - start
nothing = NlpArtifacts([], [], [], [], None, "en")
start = time.process_time()
for text in texts:
    engine.analyze(text, entities=[each for each in entities if each != "PERSON"], nlp_artifacts=nothing, **options)
patterns = time.process_time() - start
spans = [[(span.start, span.end, span.entity_type.lower(), span.score) for span in each] for each in found]
json.dump([spans, whole, patterns], sys.stdout)
"""


def only(spans, types):
    return [span for span in spans if span.type in types]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pii", help="Lines with text, template_id and spans, as in Presidio's synthetic set.")
    parser.add_argument("--presidio", required=True, help="The Python of an environment that has Presidio.")
    parser.add_argument("--spacy-model", default="en_core_web_lg")
    parser.add_argument("--model", help="Also score Tamis with this model's locate.")
    arguments = parser.parse_args()
    texts = read_texts(read_messages(arguments.pii), "template_id")

    job = json.dumps([[each.text for each in texts], ENTITIES, arguments.spacy_model])
    run = subprocess.run([arguments.presidio, "-c", PRESIDIO], input=job, stdout=subprocess.PIPE, text=True, check=True)
    spans, whole, patterns = json.loads(run.stdout)
    theirs = [[Found(a, b, PRESIDIO_TYPES.get(kind, kind), score) for a, b, kind, score in each] for each in spans]
    start = time.process_time()
    ours = [find_personal(each.text) for each in texts]
    elapsed = time.process_time() - start

    # Tamis's patterns were written with the even templates in view.
    unseen = [index for index, each in enumerate(texts) if int(each.group) % 2]
    narrow = [texts[index]._replace(spans=only(texts[index].spans, PATTERNS)) for index in unseen]
    for name, found in ("Tamis's patterns", ours), ("Presidio", theirs):
        print("\n".join(span_summary(score_spans(name, texts, found))))
        kept = [only(found[index], PATTERNS) for index in unseen]
        print(f"Odd templates, {', '.join(sorted(PATTERNS))}: F1 {score_spans(name, narrow, kept).types['all'].f1}\n")
    if arguments.model:
        model = load_model(ModelSettings(model=arguments.model))
        print("\n".join(span_summary(evaluate_masking(texts, load_page_policy(), model))))
    for name, seconds in ("Tamis's patterns", elapsed), ("Presidio's patterns", patterns), ("Presidio", whole):
        print(f"{name}: {len(texts) / seconds:,.0f} texts a CPU second")


if __name__ == "__main__":
    main()
