"""The pages for suppliers that are not on this site."""
