import re

import pytest

from tests.support.supercollider import start_sclang

pytestmark = pytest.mark.needs("sclang")


def test_help_pages_render_and_document_every_method():
    with start_sclang() as lang:
        undocumented = lang.evaluate("""
            var page;
            SCDoc.indexAllDocuments;
            ["Tutorials/PlaneTreeRT-Tutorial", "Classes/PlaneTreeRT"].do { |name|
                page = SCDoc.documents[name];
                SCDoc.renderer.renderToFile(page.destPath, page, SCDoc.parseFileFull(page.fullPath))
            };
            page.undoccmethods.asArray ++ page.undocimethods.asArray""")
        assert undocumented == []
        assert not re.search(r"(?m)^(WARNING|ERROR)", lang.output), lang.output
