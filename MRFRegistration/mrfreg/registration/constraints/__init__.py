"""What the user knows beyond the images: point pairs, tissue and learned priors."""
