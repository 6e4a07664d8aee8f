"""Running, sharing, stopping and recording experiments. Nothing here knows Streamlit, or any one lab."""
