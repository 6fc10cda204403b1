import boto3
from botocore.config import Config

_SESSION = boto3.Session(aws_access_key_id="unused", aws_secret_access_key="unused", region_name="us-east-1")


def bedrock_client(provider):
    """With its keys and region given, boto3 looks nothing up."""
    config = Config(retries={"total_max_attempts": 1}, proxies={})
    return _SESSION.client("bedrock-runtime", endpoint_url=provider.anthropic_url, config=config)
