"""Compare many texts with each other: paraphrases, duplicates, translations, clusters and labels."""
