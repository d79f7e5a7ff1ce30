"""The dashboard, which is the only package that imports Gradio."""
