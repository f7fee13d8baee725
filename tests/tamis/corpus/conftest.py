from tests.object_store import bucket  # noqa: F401
from tests.ray_nodes import ray_nodes  # noqa: F401
from tests.tamis.corpus.crawls import sort  # noqa: F401
