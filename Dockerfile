# `tokenmill serve`, for a Hugging Face Space or any other container host. See docs/web.md.
FROM python:3.12-slim

COPY pyproject.toml README.md LICENSE /tmp/tokenmill/
COPY src /tmp/tokenmill/src
RUN pip install --no-cache-dir "/tmp/tokenmill[s3]" && rm -r /tmp/tokenmill

# A Space runs its container as this user id.
RUN useradd --create-home --uid 1000 user
USER user
WORKDIR /home/user

ENV PORT=7860
ENV HF_HUB_DISABLE_TELEMETRY=1
EXPOSE 7860
CMD ["tokenmill", "serve", "--host", "0.0.0.0"]
