"""Writing a data set to a feature store."""

from __future__ import annotations

from .._features_graph import Feature
from .._features_store import FeatureMode, FeatureStore, feature_sink
from .._job import Path, Summary
from .saving import Saving


class Features(Saving):
    def write_feature(
        self,
        feature: Feature | str,
        store: FeatureStore | Path,
        *,
        mode: FeatureMode = "append",
        concurrency: int | None = None,
        resume: bool | None = None,
    ) -> Summary:
        """Adds the rows to a feature in one commit, or with "delete" marks their samples deleted.

        Each row needs the id columns, and unless it is deleted the `metaxy_provenance_by_field`
        that an incremental read gave it.
        """
        sink = feature_sink(feature, store, mode=mode)
        return self.write(sink, concurrency=concurrency, resume=resume)
