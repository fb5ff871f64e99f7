"""An index as a vector store of other frameworks. Each needs its extra."""
