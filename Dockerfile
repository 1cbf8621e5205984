FROM python:3.11.13-slim-bookworm

RUN apt-get update \
    && apt-get install -y --no-install-recommends libcap2-bin libpcap0.8 \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml requirements.lock README.md /src/
COPY monitor /src/monitor
RUN pip install --no-cache-dir -c /src/requirements.lock '/src[postgres]'

# A process that is not root gets a container's capability only through a file that asks for it. Such a file
# cannot start without the capability, so capture has an interpreter of its own.
RUN cp --dereference /usr/local/bin/python3 /usr/local/bin/python-capture \
    && setcap cap_net_raw=ep /usr/local/bin/python-capture \
    && useradd --uid 10001 --create-home --home-dir /var/lib/callscope callscope

# The home folder holds the call history and the compiled kernels.
USER 10001
ENV HOME=/var/lib/callscope
WORKDIR /var/lib/callscope
VOLUME /var/lib/callscope
EXPOSE 9890
ENTRYPOINT ["callscope"]
CMD ["demo", "--listen", "0.0.0.0:9890"]
