"""The five Kedro pipelines. A node makes one call into the core and holds no arithmetic."""
