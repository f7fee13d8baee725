"""A page's main text: normalise the tree, cut it into blocks, choose among them, and write text or Markdown."""
