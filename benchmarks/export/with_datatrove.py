"""The four stages of datatrove's MinHash pipeline, with its default settings, in one process.

python with_datatrove.py INPUT_FOLDER WORK_FOLDER
"""

import sys

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup import minhash
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter


def main(pages: str, work: str) -> None:
    stages = [
        ([JsonlReader(pages), minhash.MinhashDedupSignature(f"{work}/signatures")], 1),
        ([minhash.MinhashDedupBuckets(f"{work}/signatures", f"{work}/buckets")], minhash.MinhashConfig().num_buckets),
        ([minhash.MinhashDedupCluster(f"{work}/buckets", f"{work}/removed")], 1),
        (
            [
                JsonlReader(pages),
                minhash.MinhashDedupFilter(f"{work}/removed"),
                JsonlWriter(work, "out.jsonl", compression=None),
            ],
            1,
        ),
    ]
    for number, (pipeline, tasks) in enumerate(stages):
        LocalPipelineExecutor(pipeline, tasks=tasks, workers=1, logging_dir=f"{work}/logs/{number}").run()


if __name__ == "__main__":
    main(*sys.argv[1:])
