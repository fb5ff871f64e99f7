"""An index as a LangChain retriever. It needs `pip install langchain-core`."""

from pathlib import Path

from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever

from semsearch import Index


class SemsearchRetriever(BaseRetriever):
    index: Index
    k: int = 4
    where: dict | None = None

    def _get_relevant_documents(self, query: str) -> list[Document]:
        return [
            Document(hit.text, metadata={**hit.metadata, "source": hit.id, "line": hit.line, "page": hit.page})
            for hit in self.index.search(query, self.k, where=self.where)
        ]


if __name__ == "__main__":
    with Index.create("indexes/handbook", exist_ok=True) as index:
        index.sync(Path(__file__).parent / "handbook")
        for document in SemsearchRetriever(index=index).invoke("Who pays for the hotel?"):
            print(document.metadata["source"], repr(document.page_content[:60]))
