"""The columns of a deployments table, and their synonyms."""

import re
import unicodedata

# NOAA's names. A column with one of them is kept as text in `Deployment.pars`.
PARS_COLUMNS = (
    "deployment_organization_code", "deployment_code", "project_name", "site_code",
    "deployment_platform_type_code", "deployment_platform_id", "deployment_water_depth_m",
    "recording_device_code", "recording_device_type_code", "recording_duration_secs",
    "recording_interval_secs", "recording_sample_rate_khz", "recording_bit_depth",
    "recording_n_channels", "recording_timezone", "points_of_contact", "project_funding",
    "dynamic_management_platform", "deployment_url", "analysis_organization_code",
    "analysis_detector_code", "analysis_detector_version", "analysis_protocol_reference",
    "analysis_citations", "analysis_sample_rate_khz", "analysis_min_frequency_khz",
    "analysis_max_frequency_khz", "species_codes",
)  # fmt: skip

_SYNONYMS = {
    "site": "sitename siteid station stationname stationid location locationname",
    "directory": "dir folder path foldername directoryname folderpath datafolder datadirectory "
    "datapath audiofolder audiodirectory recordings",
    "buoy": "buoyname buoyid",
    "start": "startdate starttime startdatetime from begin deployed deploydate datedeployed "
    "deploymentdate deploymentstart monitoringstartdatetime",
    "end": "enddate endtime enddatetime to until stop recovered retrieved recoverydate "
    "daterecovered retrievaldate deploymentend monitoringenddatetime",
    "latitude": "lat deploymentlatitude decimallatitude",
    "longitude": "lon long lng deploymentlongitude decimallongitude",
    "depth_m": "hydrophonedepth sensordepth recorderdepth instrumentdepth recordingdevicedepth",
    "timezone": "tz zone utcoffset",
    "calibration_db": "cal endtoend endtoendcalibration endtoendsensitivity systemsensitivity",
    "sensitivity_db": "sens hydrophonesensitivity",
    "gain_db": "preampgain amplifiergain",
    "peak_volts": "peakvoltage peak vpeak vpk adcpeak adcpeakvolts",
    "peak_to_peak_volts": "vpp peaktopeak peaktopeakvoltage",
    "deployment_organization_code": "organization organisation organizationcode",
    "deployment_code": "deployment deploymentid",
    "project_name": "project",
    "deployment_platform_type_code": "platform platformtype",
    "deployment_water_depth_m": "waterdepth bottomdepth",
    "recording_device_code": "serial serialnumber deviceid",
    "recording_device_type_code": "devicetype recordertype",
    "points_of_contact": "contact contacts",
    "project_funding": "funding",
    "analysis_detector_code": "detectorcode",
}
_UNIT_SUFFIX = re.compile(
    r"(?:db(?:re|fs|v)?(?:1?v)?(?:per)?(?:1?[uμ]pa)?|m|metres|meters|ft|feet|v|utc|gmt|local"
    r"|(?:decimal)?deg(?:rees)?[nsew]?|dd|ddm|dms|[nsew])?"
)


def normalize_name(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


_FIELD_BY_NAME = {
    name: field
    for field in (*PARS_COLUMNS, *_SYNONYMS)
    for name in (
        normalize_name(re.sub(r"_(m|db)$", "", field)),
        *_SYNONYMS.get(field, "").split(),
    )
}


def match_column(name: str) -> tuple[str, str] | None:
    """Return the field that a header denotes and the unit that follows its name, or None."""
    if normalize_name(name) in ("sites", "stations", "buoys", "locations", "deployments"):
        return None  # A title.
    text = normalize_name(name)
    for length in range(len(text), 0, -1):
        if text[:length] in _FIELD_BY_NAME and _UNIT_SUFFIX.fullmatch(text[length:]):
            return _FIELD_BY_NAME[text[:length]], text[length:]
    stem, bracket, remark = name.partition("(")
    if bracket and (match := match_column(stem)):
        return match[0], normalize_name(remark) or match[1]
    return None
