import pytest

pytest.register_assert_rewrite("tests.feature_extractor.traces")
